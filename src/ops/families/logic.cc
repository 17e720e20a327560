// Comparisons, logic, operations on bits, and selection.

#include "ops/math/phase.h"
#include "ops/operator.h"

namespace ortvk::ops {
namespace {

template <ir::Op kOp, bool kSwapped = false>
Lowering Binary(Attributes& /*attributes*/) {
  return binary([](const Expr& a, const Expr& b) { return kSwapped ? binary_op(kOp, b, a) : binary_op(kOp, a, b); });
}

Lowering Not(Attributes& /*attributes*/) {
  return unary([](const Expr& x) { return ~x; });
}

Lowering IsNaN(Attributes& /*attributes*/) { return unary(ir::is_nan); }

Lowering IsInf(Attributes& attributes) {
  const Expr negative = ir::boolean(attributes.flag("detect_negative", true));
  const Expr positive = ir::boolean(attributes.flag("detect_positive", true));
  return unary([=](const Expr& x) { return is_inf(x) & select(x < 0, negative, positive); });
}

Lowering BitShift(Attributes& attributes) {
  const bool left = attributes.one_of("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return binary([=](const Expr& x, const Expr& places) {
    if (left) return x << places;
    // Shifting a negative number too far leaves its sign.
    return select((x < 0) & ((places < 0) | (places >= bits(x.type()))), -1, x >> places);
  });
}

Lowering Where(Attributes& /*attributes*/) {
  return [](Call& call) {
    const Value selection =
        elementwise(call.input(1).type(), call.inputs(), [](auto x) { return select(x[0], x[1], x[2]); });
    return as_phase(selection).value_or(selection);
  };
}

}  // namespace

std::vector<Operator> logic_operators() {
  return {
      {"And", Since(7), 2, kBool, Binary<ir::Op::kAnd>},
      {"BitShift", Since(11), 2, kIntegers, BitShift},
      {"BitwiseAnd", Since(18), 2, kIntegers, Binary<ir::Op::kAnd>},
      {"BitwiseNot", Since(18), 1, kIntegers, Not},
      {"BitwiseOr", Since(18), 2, kIntegers, Binary<ir::Op::kOr>},
      {"BitwiseXor", Since(18), 2, kIntegers, Binary<ir::Op::kXor>},
      {"Equal", Since(7), 2, kAnyType, Binary<ir::Op::kEqual>},
      {"Greater", Since(7), 2, kNumbers, Binary<ir::Op::kLess, true>},
      {"GreaterOrEqual", Since(12), 2, kNumbers, Binary<ir::Op::kLessEqual, true>},
      {"IsInf", Since(10), 1, kReals, IsInf},
      {"IsNaN", Since(9), 1, kReals, IsNaN},
      {"Less", Since(7), 2, kNumbers, Binary<ir::Op::kLess>},
      {"LessOrEqual", Since(12), 2, kNumbers, Binary<ir::Op::kLessEqual>},
      {"Not", Since(1), 1, kBool, Not},
      {"Or", Since(7), 2, kBool, Binary<ir::Op::kOr>},
      {"Where", Since(9), 3, kBool, Where},
      {"Xor", Since(7), 2, kBool, Binary<ir::Op::kXor>},
  };
}

}  // namespace ortvk::ops
