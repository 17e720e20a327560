#include "ir/primitives.h"

#include <algorithm>
#include <utility>

#include "ir/rewrite.h"

namespace ortvk::ir {

Expr identity_of(Reduction reduction, DType type) {
  if (reduction == Reduction::kMax) return constant(type, lowest(type));
  if (reduction == Reduction::kMin) return constant(type, highest(type));
  return cast(reduction == Reduction::kSum ? 0 : 1, type);
}

Expr combine(Reduction reduction, const Expr& a, const Expr& b) {
  if (reduction == Reduction::kMax) return maximum(a, b);
  if (reduction == Reduction::kMin) return minimum(a, b);
  if (reduction == Reduction::kProduct) return a * b;
  return binary_op(is_float(a.type()) ? Op::kAccumulate : Op::kAdd, a, b);
}

ProductAxes axes_of(const Product& product, const Shape& shape) {
  ProductAxes axes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis].is(1)) continue;
    const bool in_a = product.a.dependence().on_axis(axis);
    const bool in_b = product.b.dependence().on_axis(axis);
    (in_b ? (in_a ? axes.batch : axes.columns) : axes.rows).push_back(axis);
  }
  axes.swapped = !axes.rows.empty() && !axes.columns.empty() && axes.rows.back() > axes.columns.back();
  if (axes.swapped) std::swap(axes.rows, axes.columns);
  return axes;
}

bool is_thin(const ProductAxes& axes, const Shape& shape) {
  constexpr int64_t kMostColumns = 4;
  const Size columns = product(permuted(shape, axes.columns));
  return columns.is_constant() && columns.offset() <= kMostColumns;
}

std::vector<Expr> matrix_operands(const Primitive& op) {
  if (const auto* product = std::get_if<Product>(&op)) return {product->a, product->b};
  if (const auto* attention = std::get_if<Attention>(&op)) return {attention->query, attention->key, attention->value};
  return {};
}

std::optional<ByteOperand> byte_operand(const Expr& operand, size_t rank) {
  ByteOperand parts{operand, cast(0, DType::kI32), boolean(true)};
  Expr& code = parts.code;
  while (code.op() == Op::kSelect && code.operand(2).is(0)) {
    parts.present = parts.present & code.operand(0);
    code = Expr(code.operand(1));
  }
  if (code.op() == Op::kSubtract) {
    // A tensor's only zero point is there to read, whether or not the term is.
    parts.zero = transform(code.operand(1), [](const Expr& part) -> std::optional<Expr> {
      if (part.op() != Op::kLoad || !std::ranges::all_of(part->sizes, &Size::is_constant)) return std::nullopt;
      return load(part->id, part.type(), part->sizes);
    });
    code = Expr(code.operand(0));
  }
  if (operand.type() != DType::kI32 || code.op() != Op::kCast) return std::nullopt;
  code = Expr(code.operand(0));
  const DType type = code.type();
  if (code.op() != Op::kLoad || !is_integer(type) || bits(type) > 8) return std::nullopt;
  const Expr& zero = parts.zero;
  const bool fits = zero.op() == Op::kConstant ? zero->constant.integer >= lowest(type).integer &&
                                                     zero->constant.integer <= highest(type).integer
                                               : zero.op() == Op::kCast && zero.operand(0).type() == type;
  return fits && zero.dependence().axes >> rank == 0 ? std::optional(parts) : std::nullopt;
}

bool rounds_operands(const Primitive& op) {
  if (const auto* product = std::get_if<Product>(&op)) return product->half;
  const auto* attention = std::get_if<Attention>(&op);
  return attention != nullptr && attention->half;
}

}  // namespace ortvk::ir
