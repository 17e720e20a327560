#include "ir/operands.h"

namespace ortvk::ir {

std::vector<Expr> matrix_operands(const Primitive& op) {
  if (const auto* product = std::get_if<Product>(&op)) return {product->a, product->b};
  if (const auto* attention = std::get_if<Attention>(&op)) return {attention->query, attention->key, attention->value};
  return {};
}

bool rounds_operands(const Primitive& op) {
  if (const auto* product = std::get_if<Product>(&op)) return product->half;
  const auto* attention = std::get_if<Attention>(&op);
  return attention != nullptr && attention->half;
}

}  // namespace ortvk::ir
