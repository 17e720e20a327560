// Elementwise arithmetic.

#include "ops/operator.h"

namespace ortvk::ops {
namespace {

template <ir::Op kOp>
Lowering Unary(Attributes& /*attributes*/) {
  return unary([](const Expr& x) { return unary_op(kOp, x); });
}

template <ir::Op kOp>
Lowering Binary(Attributes& /*attributes*/) {
  return binary([](const Expr& a, const Expr& b) { return binary_op(kOp, a, b); });
}

/// Folds the inputs pairwise, so that no one expression grows with their number.
template <ir::Op kOp>
Lowering Variadic(Attributes& /*attributes*/) {
  return [](Call& call) {
    Value total = call.input(0);
    for (size_t i = 1; i < call.input_count(); ++i) {
      total = elementwise(total.type(), std::vector{total, call.input(i)},
                          [](auto x) { return binary_op(kOp, x[0], x[1]); });
    }
    return total;
  };
}

Lowering Reciprocal(Attributes& /*attributes*/) {
  return unary([](const Expr& x) { return 1 / x; });
}

Lowering Pow(Attributes& attributes) {
  if (is_integer(attributes.input_type(0)) && is_float(attributes.input_type(1))) {
    decline("a fractional power of an integer is not supported");
  }
  return binary([](const Expr& base, const Expr& exponent) { return pow(base, cast(exponent, base.type())); });
}

Lowering Cast(Attributes& attributes) {
  // The output's type says the same as 'to', and the others concern 8-bit floats.
  for (const char* name : {"to", "saturate", "round_mode"}) attributes.ignore(name);
  return [type = attributes.output_type()](Call& call) { return cast(call.input(0), type); };
}

}  // namespace

std::vector<Operator> arithmetic_operators() {
  return {
      {"Abs", Since(6), 1, kNumbers, Unary<ir::Op::kAbs>},
      {"Add", Since(7), 2, kNumbers, Binary<ir::Op::kAdd>, ir::Role::kAddition},
      {"Cast", Since(6), 1, kAnyType, Cast},
      {"CastLike", Since(15), 2, kAnyType, Cast},
      {"Ceil", Since(6), 1, kReals, Unary<ir::Op::kCeil>},
      {"Div", Since(7), 2, kNumbers, Binary<ir::Op::kDivide>},
      {"Erf", Since(9), 1, kFloats, Unary<ir::Op::kErf>},
      {"Exp", Since(6), 1, kReals, Unary<ir::Op::kExp>},
      {"Floor", Since(6), 1, kReals, Unary<ir::Op::kFloor>},
      {"Log", Since(6), 1, kReals, Unary<ir::Op::kLog>},
      {"Max", Since(6), kVariadic, kNumbers, Variadic<ir::Op::kMax>},
      {"Min", Since(6), kVariadic, kNumbers, Variadic<ir::Op::kMin>},
      {"Mul", Since(7), 2, kNumbers, Binary<ir::Op::kMultiply>},
      {"Neg", Since(6), 1, kNumbers, Unary<ir::Op::kNegate>},
      {"Pow", Since(7), 2, kNumbers, Pow},
      {"Reciprocal", Since(6), 1, kReals, Reciprocal},
      {"Sqrt", Since(6), 1, kReals, Unary<ir::Op::kSqrt>},
      {"Sub", Since(7), 2, kNumbers, Binary<ir::Op::kSubtract>},
      {"Sum", Since(6), kVariadic, kReals, Variadic<ir::Op::kAdd>, ir::Role::kAddition},
      {"Tanh", Since(6), 1, kReals, Unary<ir::Op::kTanh>},
  };
}

}  // namespace ortvk::ops
