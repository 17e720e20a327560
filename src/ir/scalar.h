// The scalar operations of expressions, and their meaning on the host.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "ir/dtype.h"

namespace ortvk::ir {

// clang-format off
enum class Op : uint8_t {
  // Leaves and the operations that carry more than operands.
  kConstant, kSize, kNonNegative, kIsZero, kLoad, kLocal, kRequire,
  // Conversions. kCast to a 16-bit float rounds to that type, and its result is float32.
  kCast, kBitcast,
  kNegate, kNot, kAbs, kFloor, kCeil, kRoundEven, kTrunc, kIsNaN, kIsInf,
  // Each operation on floats rounds as written, but kAccumulate, a sum's addition, may fuse with a product or move.
  kAdd, kAccumulate, kSubtract, kMultiply, kMin, kMax, kAnd, kOr, kXor, kShiftLeft, kShiftRight,
  kLess, kLessEqual, kEqual, kSelect, kDequantize,
  // From here on, operations cost several instructions.
  kDivide, kRemainder, kReciprocal, kSqrt, kRsqrt, kPow, kExp, kExpm1, kLog, kLog1p, kSin, kCos, kAtan, kTanh, kErf,
};
// clang-format on

/// Also the name of the GLSL function, after a prefix.
const char* name_of(Op op);

/// A number whose type is kept elsewhere. Integers are extended to 64 bits, and floats are held as doubles.
struct Scalar {
  int64_t integer = 0;

  static Scalar of(double real) { return {std::bit_cast<int64_t>(real)}; }
  [[nodiscard]] double real() const { return std::bit_cast<double>(integer); }
};

Scalar convert(Scalar value, DType from, DType to);
Scalar bitcast(Scalar value, DType from, DType to);
/// Applies a unary or binary operation to operands of type `type`.
Scalar apply(Op op, DType type, Scalar a, Scalar b = {});
Scalar read_element(std::span<const std::byte> bytes, DType type, int64_t position);

/// The least and greatest values of a type; infinities for floats.
Scalar lowest(DType type);
Scalar highest(DType type);

}  // namespace ortvk::ir
