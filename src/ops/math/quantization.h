// Linear quantisation, where an integer q stands for (q - zero point) * scale.
#pragma once

#include <cstdint>
#include <optional>

#include "ops/value.h"

namespace ortvk::ops {

inline constexpr ir::TypeSet kBytes{DType::kI8, DType::kU8};

/// A float32 rounded to the nearest integer, ties to even, plus `zero_point`, and saturated to `type`, which has
/// at most 16 bits.
Expr round_to_integer(const Expr& x, const Expr& zero_point, DType type);
Expr quantize(const Expr& x, const Expr& scale, const Expr& zero_point, DType type);
/// In float32.
Expr dequantize(const Expr& q, const Expr& scale, const Expr& zero_point);

/// A zero point's only element, or 0 if there is none.
Expr only_or_zero(const std::optional<Value>& zero_point);

/// The uint8 quantisation that spans `low` to `high`, which hold 0 between them. Both members are float32.
struct ByteRange {
  ByteRange(const Expr& low, const Expr& high);

  Expr scale;
  Expr zero_point;
};

/// Integers, with a scale and a zero point that broadcast against them.
struct Quantized {
  Value values;
  Value scale;
  std::optional<Value> zero_point;
};

/// As DynamicQuantizeLinear.
Quantized quantize_dynamically(const Value& x);
Value dequantize(const Quantized& x, DType type = DType::kF32);

/// A scale or zero point that has one element, or one for each place on `axis` of `x`, shaped to broadcast against `x`.
Value along_axis(const Value& parameter, const Value& x, int64_t axis, const char* what);

/// `x` less its zero point, which broadcasts against it, as int32. A product reads such a weight in its narrow form.
Value centered(const Value& x, const std::optional<Value>& zero_point);

/// The exact int32 product. A zero point of one axis is for `a`'s rows or `b`'s columns; any other broadcasts.
Value integer_matmul(const Value& a, const std::optional<Value>& a_zero_point, const Value& b,
                     const std::optional<Value>& b_zero_point);

/// The same times both scales, which broadcast against the result, plus a bias that does too.
Value scaled_matmul(const Quantized& a, const Quantized& b, const std::optional<Value>& bias, DType type);

}  // namespace ortvk::ops
