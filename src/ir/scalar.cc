#include "ir/scalar.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "ir/error.h"

namespace ortvk::ir {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Scalar flag(bool value) { return {value ? 1 : 0}; }

/// Keeps the bits that `type` has, and extends them.
Scalar wrap(uint64_t value, DType type) {
  if (type == DType::kBool) return flag((value & 1U) != 0);
  const auto unused = static_cast<unsigned>(64 - bits(type));
  value <<= unused;
  return {is_signed_integer(type) ? static_cast<int64_t>(value) >> unused : static_cast<int64_t>(value >> unused)};
}

double round_to_format(double value, int significand_bits, int least_exponent, double largest) {
  if (!std::isfinite(value) || value == 0) return value;
  const int exponent = std::max(std::ilogb(value), least_exponent) - significand_bits;
  const double rounded = std::ldexp(std::nearbyint(std::ldexp(value, -exponent)), exponent);
  return std::abs(rounded) > largest ? std::copysign(kInfinity, value) : rounded;
}

Scalar round_to(double value, DType type) {
  switch (type) {
    case DType::kF16:
      return Scalar::of(round_to_format(value, 10, -14, 65504));
    case DType::kBF16:
      return Scalar::of(round_to_format(value, 7, -126, 0x1.FEp127));
    case DType::kF32:
      return Scalar::of(round_to_format(value, 23, -126, std::numeric_limits<float>::max()));
    default:
      return Scalar::of(value);
  }
}

double half_to_double(uint64_t half) {
  const int exponent = static_cast<int>(half >> 10U & 31U);
  const auto fraction = static_cast<double>(half & 1023U);
  double magnitude = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 31) magnitude = fraction == 0 ? kInfinity : std::numeric_limits<double>::quiet_NaN();
  return (half & 0x8000U) != 0 ? -magnitude : magnitude;
}

uint64_t double_to_half(double value) {
  const uint64_t sign = std::signbit(value) ? 0x8000U : 0U;
  if (!std::isfinite(value)) return sign | (std::isnan(value) ? 0x7E00U : 0x7C00U);
  const int exponent = value == 0 ? -14 : std::max(std::ilogb(value), -14);
  return sign | (static_cast<uint64_t>(exponent + 14) * 1024 +
                 static_cast<uint64_t>(std::ldexp(std::abs(value), 10 - exponent)));
}

Scalar from_bits(uint64_t raw, DType type) {
  switch (type) {
    case DType::kBool:
      return flag((raw & 0xFFU) != 0);
    case DType::kF16:
      return Scalar::of(half_to_double(raw));
    case DType::kBF16:
      return Scalar::of(std::bit_cast<float>(static_cast<uint32_t>(raw << 16U)));
    case DType::kF32:
      return Scalar::of(std::bit_cast<float>(static_cast<uint32_t>(raw)));
    case DType::kF64:
      return {static_cast<int64_t>(raw)};
    default:
      return wrap(raw, type);
  }
}

uint64_t to_bits(Scalar value, DType type) {
  if (type == DType::kF16) return double_to_half(round_to(value.real(), type).real());
  if (type != DType::kF32 && type != DType::kBF16) return static_cast<uint64_t>(value.integer);
  const auto single = std::bit_cast<uint32_t>(static_cast<float>(round_to(value.real(), type).real()));
  return type == DType::kF32 ? single : single >> 16U;
}

double apply_real(Op op, double a, double b) {
  // clang-format off
  switch (op) {
    case Op::kNegate: return -a;
    case Op::kAbs: return std::abs(a);
    case Op::kFloor: return std::floor(a);
    case Op::kCeil: return std::ceil(a);
    case Op::kRoundEven: return std::nearbyint(a);
    case Op::kTrunc: return std::trunc(a);
    case Op::kAdd:
    case Op::kAccumulate: return a + b;
    case Op::kSubtract: return a - b;
    case Op::kMultiply: return a * b;
    case Op::kMin: return a < b || std::isnan(a) ? a : b;
    case Op::kMax: return a > b || std::isnan(a) ? a : b;
    case Op::kDivide: return a / b;
    case Op::kRemainder: return std::fmod(a, b);
    case Op::kReciprocal: return 1 / a;
    case Op::kSqrt: return std::sqrt(a);
    case Op::kRsqrt: return 1 / std::sqrt(a);
    case Op::kPow: return std::pow(a, b);
    case Op::kExp: return std::exp(a);
    case Op::kExpm1: return std::expm1(a);
    case Op::kLog: return std::log(a);
    case Op::kLog1p: return std::log1p(a);
    case Op::kSin: return std::sin(a);
    case Op::kCos: return std::cos(a);
    case Op::kAtan: return std::atan(a);
    case Op::kTanh: return std::tanh(a);
    case Op::kErf: return std::erf(a);
    default: fail("internal error: ", name_of(op), " of a float");
  }
  // clang-format on
}

uint64_t integer_power(int64_t base, int64_t exponent, bool is_signed) {
  if (is_signed && exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t power = 1;
  auto square = static_cast<uint64_t>(base);
  for (auto rest = static_cast<uint64_t>(exponent); rest != 0; rest >>= 1U, square *= square) {
    if ((rest & 1U) != 0) power *= square;
  }
  return power;
}

uint64_t apply_integer(Op op, DType type, int64_t a, int64_t b) {
  const bool is_signed = is_signed_integer(type);
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  const bool less = is_signed ? a < b : x < y;
  const bool shifts_out = y >= static_cast<uint64_t>(bits(type));
  // clang-format off
  switch (op) {
    case Op::kNegate: return -x;
    case Op::kNot: return ~x;
    case Op::kAbs: return is_signed && a < 0 ? -x : x;
    case Op::kAdd: return x + y;
    case Op::kSubtract: return x - y;
    case Op::kMultiply: return x * y;
    case Op::kMin: return less ? x : y;
    case Op::kMax: return less ? y : x;
    case Op::kAnd: return x & y;
    case Op::kOr: return x | y;
    case Op::kXor: return x ^ y;
    case Op::kShiftLeft: return shifts_out ? 0 : x << y;
    case Op::kShiftRight: return shifts_out ? 0 : (is_signed ? static_cast<uint64_t>(a >> y) : x >> y);
    case Op::kLess: return less ? 1 : 0;
    case Op::kLessEqual: return less || a == b ? 1 : 0;
    case Op::kEqual: return a == b ? 1 : 0;
    case Op::kPow: return integer_power(a, b, is_signed);
    case Op::kDivide:
      if (b == 0 || (is_signed && b == -1)) return x * y;
      return is_signed ? static_cast<uint64_t>(a / b) : x / y;
    case Op::kRemainder:
      if (b == 0 || (is_signed && b == -1)) return 0;
      return is_signed ? static_cast<uint64_t>(a % b) : x % y;
    default: fail("internal error: ", name_of(op), " of an integer");
  }
  // clang-format on
}

}  // namespace

const char* name_of(Op op) {
  static constexpr std::array kNames{
      "constant",    "size",       "nonnegative", "is_zero", "load",   "local",      "require",
      "cast",        "bitcast",    "negate",      "not",     "abs",    "floor",      "ceil",
      "round_even",  "trunc",      "is_nan",      "is_inf",  "add",    "accumulate", "subtract",
      "multiply",    "min",        "max",         "and",     "or",     "xor",        "shift_left",
      "shift_right", "less",       "less_equal",  "equal",   "select", "dequantize", "divide",
      "remainder",   "reciprocal", "sqrt",        "rsqrt",   "pow",    "exp",        "expm1",
      "log",         "log1p",      "sin",         "cos",     "atan",   "tanh",       "erf"};
  static_assert(kNames.size() == static_cast<size_t>(Op::kErf) + 1);
  return kNames.at(static_cast<size_t>(op));
}

Scalar convert(Scalar value, DType from, DType to) {
  if (to == DType::kBool) return flag(is_float(from) ? value.real() != 0 : value.integer != 0);
  if (is_float(to)) {
    if (is_float(from)) return round_to(value.real(), to);
    return round_to(from == DType::kU64 ? static_cast<double>(static_cast<uint64_t>(value.integer))
                                        : static_cast<double>(value.integer),
                    to);
  }
  if (!is_float(from)) return wrap(static_cast<uint64_t>(value.integer), to);
  // ONNX leaves a float outside the integer's range undefined; C++ must not see one.
  const double real = value.real();
  if (real >= 0 && real < 0x1p64) return wrap(static_cast<uint64_t>(real), to);
  return wrap(static_cast<uint64_t>(real < 0 && real > -0x1p63 ? static_cast<int64_t>(real) : INT64_MIN), to);
}

Scalar bitcast(Scalar value, DType from, DType to) { return from_bits(to_bits(value, from), to); }

Scalar apply(Op op, DType type, Scalar a, Scalar b) {
  if (!is_float(type)) return wrap(apply_integer(op, type, a.integer, b.integer), type);
  // clang-format off
  switch (op) {
    case Op::kIsNaN: return flag(std::isnan(a.real()));
    case Op::kIsInf: return flag(std::isinf(a.real()));
    case Op::kLess: return flag(a.real() < b.real());
    case Op::kLessEqual: return flag(a.real() <= b.real());
    case Op::kEqual: return flag(a.real() == b.real());
    default: return round_to(apply_real(op, a.real(), b.real()), type);
  }
  // clang-format on
}

Scalar read_element(std::span<const std::byte> bytes, DType type, int64_t position) {
  const int64_t first_bit = position * bits(type);
  const auto length = static_cast<size_t>(byte_size(type, 1));
  if (position < 0 || static_cast<size_t>(first_bit / 8) + length > bytes.size()) {
    fail("element ", position, " lies outside a tensor of ", bytes.size(), " bytes");
  }
  uint64_t raw = 0;
  std::memcpy(&raw, bytes.data() + first_bit / 8, length);
  return from_bits(raw >> static_cast<unsigned>(first_bit % 8), type);
}

Scalar lowest(DType type) {
  if (is_float(type)) return Scalar::of(-kInfinity);
  return is_signed_integer(type) ? wrap(uint64_t{1} << static_cast<unsigned>(bits(type) - 1), type) : Scalar{};
}

Scalar highest(DType type) {
  return is_float(type) ? Scalar::of(kInfinity) : wrap(~static_cast<uint64_t>(lowest(type).integer), type);
}

}  // namespace ortvk::ir
