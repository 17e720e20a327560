// Elementwise arithmetic.
#include <functional>
#include <utility>

#include "ops/math/float8.h"
#include "ops/operator.h"

namespace ortvk::ops {
namespace {

template <ir::Op kOp>
Lowering Unary(Attributes& /*attributes*/) {
  return unary([](const Expr& x) { return unary_op(kOp, x); });
}

/// Integers, which only opset 9 allows, are rounded toward zero.
Lowering Erf(Attributes& /*attributes*/) {
  return unary([](const Expr& x) { return is_float(x.type()) ? erf(x) : cast(erf(cast(x, DType::kF32)), x.type()); });
}

template <ir::Op kOp>
Lowering Binary(Attributes& /*attributes*/) {
  return binary([](const Expr& a, const Expr& b) { return binary_op(kOp, a, b); });
}

/// Folds the inputs pairwise, so that no one expression grows with their number. Only the last step rounds.
Value fold_inputs(Call& call, ir::Op op, const std::function<Expr(const Expr&)>& finish) {
  const DType type = call.input(0).type();
  Value total = call.input(0);
  for (size_t i = 1; i < call.input_count(); ++i) {
    const bool last = i + 1 == call.input_count();
    total = elementwise(last ? type : arithmetic_type(type), std::vector{total, call.input(i)}, [&](auto x) {
      const Expr both = binary_op(op, x[0], x[1]);
      return last ? finish(both) : both;
    });
  }
  return total;
}

template <ir::Op kOp>
Lowering Variadic(Attributes& /*attributes*/) {
  return [](Call& call) { return fold_inputs(call, kOp, std::identity()); };
}

Lowering Mean(Attributes& /*attributes*/) {
  return [](Call& call) {
    return fold_inputs(call, ir::Op::kAdd, [&](const Expr& sum) { return sum / call.input_count(); });
  };
}

Lowering Reciprocal(Attributes& /*attributes*/) {
  return unary([](const Expr& x) { return 1 / x; });
}

Lowering Sign(Attributes& /*attributes*/) {
  return unary([](const Expr& x) { return select(x > 0, 1, select(x < 0, -1, x)); });
}

/// As `binary`, but an integer divisor of 0 fails the run.
Lowering division(std::function<Expr(const Expr&, const Expr&)> function) {
  return [function = std::move(function)](Call& call) {
    return elementwise(call.input(0).type(), call.inputs(), [&](auto x) {
      const Expr result = function(x[0], x[1]);
      return is_float(result.type()) ? result
                                     : select(call.require(~equal(x[1], 0), "integer division by zero"), result, 0);
    });
  };
}

Lowering Div(Attributes& /*attributes*/) { return division(std::divides<>()); }

Lowering Mod(Attributes& attributes) {
  const int64_t fmod = attributes.get("fmod", 0);
  if (fmod != 0 && fmod != 1) decline("'fmod' must be 0 or 1");
  return division([=](const Expr& a, const Expr& b) {
    const Expr rest = a % b;
    if (fmod == 1) return rest;
    const Expr zero = select(b < 0, -cast(0, b.type()), 0);
    return select(equal(rest, 0), zero, select((rest < 0) ^ (b < 0), rest + b, rest));
  });
}

Expr power_of_float(const Expr& base, const Expr& exponent) {
  const DType type = exponent.type() == DType::kF64 ? DType::kF64 : base.type();
  const Expr power = cast(pow(cast(base, type), cast(exponent, type)), base.type());
  if (is_float(exponent.type())) return power;
  // An odd exponent that is too large for the float's significand has become an even one.
  const Expr made_even =
      ~equal(exponent & 1, 0) & (abs(cast(exponent, type)) >= (type == DType::kF64 ? 0x1p53 : 0x1p24));
  return select(made_even & (base < 0), -power, power);
}

Expr power_of_integer(const Expr& base, const Expr& exponent) {
  if (exponent.type() == base.type()) return pow(base, exponent);
  const Expr exact = pow(cast(base, DType::kI64), cast(exponent, DType::kI64));
  if (is_integer(exponent.type())) return cast(exact, base.type());
  const Expr real = pow(cast(base, DType::kF64), cast(exponent, DType::kF64));
  const Expr is_whole = equal(exponent, trunc(exponent)) & (abs(exponent) < 64);
  return cast(select(is_whole, exact, cast(real, DType::kI64)), base.type());
}

Lowering Pow(Attributes& attributes) {
  if (is_float(attributes.input_type(0))) return binary(power_of_float);
  if (is_float(attributes.input_type(1))) attributes.need_float64();
  return binary(power_of_integer);
}

Lowering Cast(Attributes& attributes) {
  attributes.ignore("to");  // The output's type says the same.
  return [type = attributes.output_type(), rounding = Float8Rounding(attributes)](Call& call) {
    const Value x = call.input(0);
    if (x.type() == type) return x;
    return map({call.graph(), type, x.shape()}, [&](const Index& index) {
      const Expr element = decoded(x.at(index), x.type());
      if (is_float8(type)) return rounding.encode(cast(element, DType::kF32), type);
      // Unlike the wider integers, the 2- and 4-bit ones are defined to take the nearest value.
      return cast(bits(type) < 8 ? round_even(element) : element, type);
    });
  };
}

Lowering BitCast(Attributes& attributes) {
  attributes.ignore("to");  // The output's type says the same.
  const DType from = attributes.input_type(0);
  const DType to = attributes.output_type();
  if (bits(from) != bits(to)) decline(from, " and ", to, " differ in width");
  return [=](Call& call) { return elementwise(to, call.inputs(), [&](auto x) { return bitcast(x[0], from, to); }); };
}

}  // namespace

std::vector<Operator> arithmetic_operators() {
  return {
      {"Abs", Since(6), 1, kNumbers, Unary<ir::Op::kAbs>},
      {"Add", Since(7), 2, kNumbers, Binary<ir::Op::kAdd>, ir::Role::kAddition},
      {"BitCast", Since(26), 1, kAnyStored, BitCast},
      {"Cast", Since(6), 1, kAnyStored, Cast},
      {"CastLike", Since(15), 2, kAnyStored, Cast},
      {"Ceil", Since(6), 1, kReals, Unary<ir::Op::kCeil>},
      {"Div", Since(7), 2, kNumbers, Div},
      {"Erf", Since(9), 1, kNumbers, Erf},
      {"Exp", Since(6), 1, kReals, Unary<ir::Op::kExp>},
      {"Floor", Since(6), 1, kReals, Unary<ir::Op::kFloor>},
      {"Log", Since(6), 1, kReals, Unary<ir::Op::kLog>},
      {"Max", Since(6), kVariadic, kNumbers, Variadic<ir::Op::kMax>},
      {"Mean", Since(6), kVariadic, kReals, Mean},
      {"Min", Since(6), kVariadic, kNumbers, Variadic<ir::Op::kMin>},
      {"Mod", Since(10), 2, kNumbers, Mod},
      {"Mul", Since(7), 2, kNumbers, Binary<ir::Op::kMultiply>},
      {"Neg", Since(6), 1, kNumbers, Unary<ir::Op::kNegate>},
      {"Pow", Since(7), 2, kNumbers, Pow},
      {"Reciprocal", Since(6), 1, kReals, Reciprocal},
      {"Round", Since(11), 1, kReals, Unary<ir::Op::kRoundEven>},
      {"Sign", Since(9), 1, kNumbers, Sign},
      {"Sqrt", Since(6), 1, kReals, Unary<ir::Op::kSqrt>},
      {"Sub", Since(7), 2, kNumbers, Binary<ir::Op::kSubtract>},
      {"Sum", Since(6), kVariadic, kReals, Variadic<ir::Op::kAdd>, ir::Role::kAddition},
  };
}

}  // namespace ortvk::ops
