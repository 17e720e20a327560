// Comparisons, logic and selection.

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

Lowering Where(Attributes& /*attributes*/) {
  return [](Call& call) {
    return elementwise(call.input(1).type(), call.inputs(), [](auto x) { return select(x[0], x[1], x[2]); });
  };
}

}  // namespace

std::vector<Operator> logic_operators() {
  return {
      {"And", Since(7), 2, kBool, Binary<ir::Op::kAnd>},
      {"Equal", Since(7), 2, kAnyType, Binary<ir::Op::kEqual>},
      {"Greater", Since(7), 2, kNumbers, Binary<ir::Op::kLess, true>},
      {"GreaterOrEqual", Since(12), 2, kNumbers, Binary<ir::Op::kLessEqual, true>},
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
