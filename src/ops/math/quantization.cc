#include "ops/math/quantization.h"

#include "ir/error.h"
#include "ops/math/linear_algebra.h"
#include "ops/views.h"

namespace ortvk::ops {

Expr round_to_integer(const Expr& x, const Expr& zero_point, DType type) {
  const Expr low = cast(ir::constant(type, ir::lowest(type)), DType::kF32);
  const Expr high = cast(ir::constant(type, ir::highest(type)), DType::kF32);
  // Whole bounds may come before the rounding, which a GPU then does as part of the conversion. NaN fails the first
  // comparison, and so becomes the lowest integer.
  const Expr zero = cast(zero_point, DType::kF32);
  const Expr raised = select(x > low - zero, x, low - zero);
  const Expr whole = round_even(select(raised < high - zero, raised, high - zero));
  return cast(cast(whole, DType::kI32) + cast(zero_point, DType::kI32), type);
}

Expr quantize(const Expr& x, const Expr& scale, const Expr& zero_point, DType type) {
  return round_to_integer(x / scale, zero_point, type);
}

Expr dequantize(const Expr& q, const Expr& scale, const Expr& zero_point) {
  if (is_float(q.type())) return (q - zero_point) * scale;
  if (bits(q.type()) <= 16) return dequantized(q, zero_point, scale);
  return cast(cast(q, DType::kI32) - cast(zero_point, DType::kI32), DType::kF32) * scale;
}

Expr only_or_zero(const std::optional<Value>& zero_point) { return zero_point ? zero_point->only() : Expr(0); }

ByteRange::ByteRange(const Expr& low, const Expr& high)
    : scale(select(equal(low, high), 1, (high - low) / UINT8_MAX)),
      zero_point(round_even(clamp(-low / scale, 0, UINT8_MAX))) {}

Quantized quantize_dynamically(const Value& x) {
  ir::Graph& graph = x.graph();
  // One dispatch finds how far the elements reach below zero and above it.
  const Value reach = reduce(
      {graph, DType::kF32, {2}}, Reduction::kMax, x.shape(),
      [&](const Index& side, const Index& at) { return select(equals(side[0], 0), -x.at(at), x.at(at)); },
      [](const Index&, const Expr& greatest) { return maximum(greatest, 0); });
  const ByteRange range(-reach.at({0}), reach.at({1}));
  const Value scale = map({graph, DType::kF32, {}}, [&](const Index&) { return range.scale; });
  const Value zero = map({graph, DType::kU8, {}}, [&](const Index&) { return cast(range.zero_point, DType::kU8); });
  // It works out both for itself, and so need not wait for them.
  const Value values = map({graph, DType::kU8, x.shape()}, [&](const Index& index) {
    return quantize(x.at(index), range.scale, cast(range.zero_point, DType::kU8), DType::kU8);
  });
  return {values, scale, zero};
}

Value dequantize(const Quantized& x, DType type) {
  const Shape& shape = x.values.shape();
  return map({x.values.graph(), type, shape}, [&](const Index& index) {
    const Expr zero = x.zero_point ? x.zero_point->broadcast_at(index, shape) : Expr(0);
    return dequantize(x.values.at(index), x.scale.broadcast_at(index, shape), zero);
  });
}

Value along_axis(const Value& parameter, const Value& x, int64_t axis, const char* what) {
  if (parameter.count() == 1) return reshape(parameter, {});
  const size_t own = normalize_axis(axis, x.rank());
  expect_shape(parameter, {x.shape()[own]}, what);
  return reshape(parameter, with(Shape(x.rank() - own, 1), 0, parameter.extent(0)));
}

Value centered(const Value& x, const std::optional<Value>& zero_point) {
  if (!zero_point) return cast(x, DType::kI32);
  return map({x.graph(), DType::kI32, x.shape()}, [&](const Index& index) {
    return cast(x.at(index), DType::kI32) - cast(zero_point->broadcast_at(index, x.shape()), DType::kI32);
  });
}

Value integer_matmul(const Value& a, const std::optional<Value>& a_zero_point, const Value& b,
                     const std::optional<Value>& b_zero_point) {
  const auto operand = [](const Value& x, const std::optional<Value>& zero, int64_t axis) {
    const bool is_list = zero && (zero->rank() == 1 || zero->count() == 1);
    return centered(x, is_list ? along_axis(*zero, x, axis, "a zero point") : zero);
  };
  return matmul(operand(a, a_zero_point, -2), operand(b, b_zero_point, -1));
}

Value scaled_matmul(const Quantized& a, const Quantized& b, const std::optional<Value>& bias, DType type) {
  const Value sums = integer_matmul(a.values, a.zero_point, b.values, b.zero_point);
  const Shape& shape = sums.shape();
  return map({sums.graph(), type, shape}, [&](const Index& index) {
    const auto at = [&](const Value& x) { return x.count() == 1 ? x.only() : x.broadcast_at(index, shape); };
    const Expr scaled = cast(sums.at(index), DType::kF32) * (at(a.scale) * at(b.scale));
    return bias ? scaled + at(*bias) : scaled;
  });
}

}  // namespace ortvk::ops
