// Matrix products.

#include "ops/linear_algebra.h"
#include "ops/operator.h"

namespace ortvk::ops {
namespace {

Lowering MatMul(Attributes& /*attributes*/) {
  return [](Call& call) { return matmul(call.input(0), call.input(1)); };
}

Lowering Gemm(Attributes& attributes) {
  return [alpha = attributes.get("alpha", 1.0F), beta = attributes.get("beta", 1.0F),
          flip_a = attributes.flag("transA"), flip_b = attributes.flag("transB")](Call& call) {
    const auto operand = [&](size_t i, bool flipped) {
      expect_rank(call.input(i), 2, 2, "each matrix");
      return flipped ? transpose(call.input(i), {1, 0}) : call.input(i);
    };
    const Value y = matmul(operand(0, flip_a), operand(1, flip_b));
    const auto c = call.optional_input(2);
    return map(like(y), [&](const Index& index) {
      return c && beta != 0 ? alpha * y.at(index) + beta * c->broadcast_at(index, y.shape()) : alpha * y.at(index);
    });
  };
}

}  // namespace

std::vector<Operator> linear_operators() {
  return {
      {"Gemm", Since(7), 3, kNumbers, Gemm, ir::Role::kLinear},
      {"MatMul", Since(1), 2, kNumbers, MatMul, ir::Role::kLinear},
  };
}

}  // namespace ortvk::ops
