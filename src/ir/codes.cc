#include "ir/codes.h"

#include <cmath>

namespace ortvk::ir {

bool widens_in_halves(const Graph& graph, const Expr& operand) {
  constexpr int kBits = 4;
  if (operand.op() != Op::kDequantize || bits(operand.operand(0).type()) != kBits) return false;
  const Expr& zero = operand.operand(1);
  const Expr& scale = operand.operand(2);
  const auto is_small = [](double x) { return x == std::trunc(x) && std::abs(x) < (1 << kBits); };
  const bool is_whole = zero.op() == Op::kConstant ? is_small(zero->constant.real())
                                                   : zero.op() == Op::kCast && bits(zero.operand(0).type()) == kBits;
  return is_whole && scale.op() == Op::kLoad && graph[scale->id].type == DType::kF16;
}

bool streams_into_matrices(const Graph& graph, const Product& product) {
  return product.half && product.format && !product.format->routed && widens_in_halves(graph, product.b) &&
         (!product.gate.defined() || widens_in_halves(graph, product.gate));
}

}  // namespace ortvk::ir
