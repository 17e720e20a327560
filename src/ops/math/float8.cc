#include "ops/math/float8.h"

#include <cmath>
#include <limits>

#include "ops/math/functions.h"

namespace ortvk::ops {
namespace {

constexpr int kSingleFraction = 23;
constexpr int kSingleBias = 127;
constexpr int kSign = 0x80;
constexpr int kPowerOfTwoNaN = 0xFF;

struct Format {
  int fraction_bits;
  int bias;
  int largest;         ///< The byte of the largest finite value. Those above it are special.
  bool unsigned_zero;  ///< Whether the byte of -0 is the only NaN.
  bool has_infinity;

  [[nodiscard]] int dropped_bits() const { return kSingleFraction - fraction_bits; }
  /// What turns the bits of a normal value, shifted into place, into a float32's.
  [[nodiscard]] int rebias() const { return (kSingleBias - bias) << kSingleFraction; }
  [[nodiscard]] double least_subnormal() const { return std::ldexp(1, 1 - bias - fraction_bits); }
};

Format format_of(DType type) {
  if (type == DType::kF8E4M3FN) return {3, 7, 0x7E, false, false};
  if (type == DType::kF8E4M3FNUZ) return {3, 8, 0x7F, true, false};
  return type == DType::kF8E5M2 ? Format{2, 15, 0x7B, false, true} : Format{2, 16, 0x7F, true, false};
}

Expr bits_of(const Expr& x) { return bitcast(x, DType::kF32, DType::kU32); }
Expr single_of(const Expr& bits) { return bitcast(bits, DType::kU32, DType::kF32); }

}  // namespace

Expr decoded(const Expr& element, DType type) {
  if (!is_float8(type)) return element;
  const Expr byte = cast(element, DType::kU32);
  const Expr nan = not_a_number(DType::kF32);
  if (type == DType::kF8E8M0) {
    // The least, 2^-127, is a subnormal float32.
    const Expr bits = maximum(byte << kSingleFraction, 1 << (kSingleFraction - 1));
    return select(equal(byte, kPowerOfTwoNaN), nan, single_of(bits));
  }
  const Format format = format_of(type);
  const Expr code = byte & (kSign - 1);
  Expr magnitude = select(code < (1 << format.fraction_bits), cast(code, DType::kF32) * format.least_subnormal(),
                          single_of((code << format.dropped_bits()) + format.rebias()));
  magnitude = select(format.unsigned_zero ? equal(byte, kSign) : code > format.largest, nan, magnitude);
  if (format.has_infinity) {
    magnitude = select(equal(code, format.largest + 1), std::numeric_limits<double>::infinity(), magnitude);
  }
  return select(byte < kSign, magnitude, -magnitude);
}

Float8Rounding::Float8Rounding(Attributes& attributes)
    : saturate_(attributes.flag("saturate", true)), mode_(attributes.one_of("round_mode", {"up", "down", "nearest"})) {}

Expr Float8Rounding::encode(const Expr& x, DType type) const {
  if (type == DType::kF8E8M0) return encode_power_of_two(x);
  const Format format = format_of(type);
  const int dropped = format.dropped_bits();
  const Expr shifted = (bits_of(x) & INT32_MAX) - format.rebias();
  const Expr normal = (shifted + ((1 << (dropped - 1)) - 1) + (shifted >> dropped & 1)) >> dropped;
  const Expr steps = abs(x) * (1 / format.least_subnormal());
  const Expr code = select(steps < (1 << format.fraction_bits), cast(round_even(steps), DType::kU32), normal);

  const Expr bounded = minimum(code, saturate_ ? format.largest : format.largest + 1);
  const Expr sign = bits_of(x) >> 24 & kSign;
  if (!format.unsigned_zero) return cast(select(is_nan(x), kSign - 1, bounded) | sign, type);
  return cast(select(is_nan(x), kSign, select(equal(code, 0), 0, bounded | sign)), type);
}

Expr Float8Rounding::encode_power_of_two(const Expr& x) const {
  constexpr int kUnit = 1 << kSingleFraction;
  const Expr bits = bits_of(x) & INT32_MAX;
  const int carry = mode_ == "up" ? kUnit - 1 : (mode_ == "nearest" ? kUnit / 2 : 0);
  // A subnormal's leading bit is in its fraction.
  const Expr aligned = select(bits < kUnit, maximum(bits, kUnit / 2) * 2 - kUnit, bits);
  const Expr code = minimum((aligned + carry) >> kSingleFraction, saturate_ ? kPowerOfTwoNaN - 1 : kPowerOfTwoNaN);
  const Expr is_invalid = saturate_ ? is_nan(x) : is_nan(x) | (bits < kUnit / 2);
  return cast(select(is_invalid, kPowerOfTwoNaN, code), DType::kF8E8M0);
}

}  // namespace ortvk::ops
