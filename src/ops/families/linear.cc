// Matrix products and determinants.

#include <cmath>

#include "ops/math/functions.h"
#include "ops/math/linear_algebra.h"
#include "ops/math/statistics.h"
#include "ops/operator.h"

namespace ortvk::ops {
namespace {

Lowering MatMul(Attributes& /*attributes*/) {
  return [](Call& call) { return matmul(call.input(0), call.input(1)); };
}

Lowering Gemm(Attributes& attributes) {
  const float alpha = attributes.get("alpha", 1.0F);
  const float beta = attributes.get("beta", 1.0F);
  if (is_integer(attributes.input_type(0)) && (alpha != std::trunc(alpha) || beta != std::trunc(beta))) {
    decline("integers cannot be scaled by a fraction");
  }
  return [alpha, beta, flip_a = attributes.flag("transA"), flip_b = attributes.flag("transB")](Call& call) {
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

Lowering FusedMatMul(Attributes& attributes) {
  const auto operand = [&](size_t input, const std::string& letter) {
    return [input, flipped = attributes.flag("trans" + letter),
            rows_first = attributes.flag("transBatch" + letter)](Call& call) {
      Value x = call.input(input);
      if (rows_first) {
        expect_rank(x, 3, SIZE_MAX, "an operand whose batch axes are transposed");
        x = move_axis(x, 0, x.rank() - 2);
      }
      return flipped && x.rank() > 1 ? move_axis(x, x.rank() - 1, x.rank() - 2) : x;
    };
  };
  return [a = operand(0, "A"), b = operand(1, "B"), alpha = attributes.get("alpha", 1.0F)](Call& call) {
    const Value y = matmul(a(call), b(call));
    return map(like(y), [&](const Index& index) { return alpha * y.at(index); });
  };
}

Lowering FusedMatMulActivation(Attributes& attributes) {
  const Lowering multiply = FusedMatMul(attributes);
  const auto name = attributes.required<std::string>("activation");
  if (name == "Softmax") {
    return [multiply, axis = attributes.get("activation_axis", -1)](Call& call) {
      const Value y = multiply(call).front();
      const size_t first = normalize_axis(axis, y.rank());
      return softmax(y, axis_range(y.rank(), first, first + 1));
    };
  }
  const auto first = attributes.find<float>("activation_alpha");
  const auto second = attributes.find<float>(name == "Selu" ? "activation_gamma" : "activation_beta");
  return [multiply, activate = fused_activation(name, first, second)](Call& call) {
    const Value y = multiply(call).front();
    return map(like(y), [&](const Index& index) { return activate(y.at(index)); });
  };
}

/// Expands along the rows from `order - columns.size()` on, of which only `columns` are left.
Expr minor_of(const Value& matrices, const Size& matrix, const std::vector<int64_t>& columns) {
  Expr sum = cast(columns.empty() ? 1 : 0, arithmetic_type(matrices.type()));
  for (size_t i = 0; i < columns.size(); ++i) {
    std::vector<int64_t> rest = columns;
    rest.erase(rest.begin() + static_cast<std::ptrdiff_t>(i));
    const Expr term =
        matrices.at({matrix, matrices.extent(1) - columns.size(), columns[i]}) * minor_of(matrices, matrix, rest);
    sum = i % 2 == 0 ? sum + term : sum - term;
  }
  return sum;
}

// Gaussian elimination with partial pivoting. Each step drops the pivot's row and column and fills the end with zeros,
// so that all steps have one shape and share their shaders.
Value eliminate(Value matrices, int64_t order) {
  const Result each = like(matrices, {matrices.extent(0)});
  Value determinant = map(each, [](const Index&) { return Expr(1); });
  for (int64_t step = 0; step < order; ++step) {
    const auto magnitude = [&](const Index& i, const Index& row) { return abs(matrices.at({i[0], row[0], 0})); };
    const Value greatest = reduce(each, Reduction::kMax, {order}, magnitude);
    const Value pivot_rows =
        reduce({each.graph, DType::kI32, each.shape}, Reduction::kMin, {order}, [&](const Index& i, const Index& row) {
          return select(magnitude(i, row) < greatest.at(i), order - 1, cast(value_of(row[0]), DType::kI32));
        });
    const auto pivot_row = [&](const Index& i) { return to_size(pivot_rows.at({i[0]})); };
    const auto pivot = [&](const Index& i) { return matrices.at({i[0], pivot_row(i), 0}); };
    determinant = map(each, [&](const Index& i) {
      return determinant.at(i) * select(equals(pivot_row(i) % 2, 0) ^ (pivot(i) < 0), greatest.at(i), -greatest.at(i));
    });
    matrices = map(like(matrices), [&](const Index& i) {
      const Size row = i[1] + to_size(cast(~below(i[1], pivot_row(i)), DType::kI32));
      const Expr factor = select(equal(pivot(i), 0), 0, matrices.at({i[0], row, 0}) / pivot(i));
      return when(below(i[1], order - 1) & below(i[2], order - 1),
                  matrices.at({i[0], row, i[2] + 1}) - factor * matrices.at({i[0], pivot_row(i), i[2] + 1}));
    });
  }
  return determinant;
}

Lowering Det(Attributes& /*attributes*/) {
  return [](Call& call) {
    const Value x = call.input(0);
    expect_rank(x, 2, SIZE_MAX, "the input");
    if (x.extent(-1) != x.extent(-2)) fail("the matrices must be square");
    const int64_t order = x.extent(-1).fix();
    const Shape batch = part(x.shape(), 0, x.rank() - 2);
    const Value matrices = cast(reshape(x, {ir::product(batch), order, order}), arithmetic_type(x.type()));
    std::vector<int64_t> columns{0, 1, 2};
    if (order > std::ssize(columns)) return cast(reshape(eliminate(matrices, order), batch), x.type());
    columns.resize(static_cast<size_t>(order));
    return map(like(x, batch), [&](const Index& i) { return minor_of(matrices, ir::flatten(i, batch), columns); });
  };
}

}  // namespace

std::vector<Operator> linear_operators() {
  return {
      {"Det", Since(11), 1, kReals, Det},
      {"FusedMatMul", Since(1), 2, kReals, FusedMatMul, ir::Role::kLinear, kMicrosoft},
      {"FusedMatMulActivation", Since(1), 2, kReals, FusedMatMulActivation, ir::Role::kOther, kMicrosoft},
      {"Gemm", Since(7), 3, kNumbers, Gemm, ir::Role::kLinear},
      {"MatMul", Since(1), 2, kNumbers, MatMul, ir::Role::kLinear},
  };
}

}  // namespace ortvk::ops
