#include "ops/math/linear_algebra.h"

namespace ortvk::ops {

Value matmul(const Value& a, const Value& b) {
  expect_rank(a, 1, SIZE_MAX, "the first operand");
  expect_rank(b, 1, SIZE_MAX, "the second operand");
  const Value left = a.rank() == 1 ? reshape(a, {1, a.extent(0)}) : a;
  const Value right = b.rank() == 1 ? reshape(b, {b.extent(0), 1}) : b;
  if (left.extent(-1) != right.extent(-2)) fail("the shapes ", a.shape(), " and ", b.shape(), " cannot be multiplied");
  const Size depth = right.extent(-2).is_constant() ? right.extent(-2) : left.extent(-1);
  const Size& rows = left.extent(-2);
  const Size& columns = right.extent(-1);
  const Shape batch =
      broadcast_shapes(part(left.shape(), 0, left.rank() - 2), part(right.shape(), 0, right.rank() - 2));
  const size_t row = batch.size();
  const Value y = product(
      like(a, ir::joined(batch, Shape{rows, columns})), {depth},
      [&](const Index& i, const Index& k) {
        return left.broadcast_at(with(i, row + 1, k[0]), ir::joined(batch, Shape{rows, depth}));
      },
      [&](const Index& i, const Index& k) {
        return right.broadcast_at(with(i, row, k[0]), ir::joined(batch, Shape{depth, columns}));
      });
  Shape shape = batch;
  if (a.rank() > 1) shape.push_back(rows);
  if (b.rank() > 1) shape.push_back(columns);
  return reshape(y, shape);
}

void check_filters(const Value& x, const Value& weights, const std::optional<Value>& bias, int64_t groups) {
  expect_rank(x, 3, SIZE_MAX, "the input");
  expect_rank(weights, x.rank(), x.rank(), "the weight");
  if (groups < 1 || x.extent(1) != weights.extent(1) * groups || weights.extent(0) % groups != 0) {
    fail("the weight does not suit ", Shape{x.extent(1)}, " input channels in ", groups, " groups");
  }
  if (bias) expect_shape(*bias, {weights.extent(0)}, "the bias");
}

// An implicit matrix product on channels-last tensors: [N, positions..., group, output] over [taps..., channel].
Value convolve(const Value& x, const Value& weights, const std::optional<Value>& bias, const WindowAttributes& geometry,
               int64_t groups) {
  check_filters(x, weights, bias, groups);
  const Size& outputs = weights.extent(0);
  const Size& channels = weights.extent(1);
  const Window window = geometry.slide_over(part(x.shape(), 2), part(weights.shape(), 2));
  const size_t space = window.input.size();
  const Value channels_last = move_axis(x, 1, space + 1);
  const Shape places = ir::joined(Shape{x.extent(0)}, window.output);
  const Size group_outputs = outputs / groups;
  const auto output_of = [&](const Index& i) { return i[space + 1] * group_outputs + i[space + 2]; };

  const Value y = product(
      like(x, ir::joined(places, Shape{groups, group_outputs})), ir::joined(window.kernel, Shape{channels}),
      [&](const Index& i, const Index& k) {
        const Index source = window.source(part(i, 1, space + 1), k);
        const Size channel = i[space + 1] * channels + k[space];
        return when(window.is_inside(source),
                    channels_last.at(ir::joined(ir::joined(Index{i[0]}, source), Index{channel})));
      },
      [&](const Index& i, const Index& k) {
        return weights.at(ir::joined(Index{output_of(i), k[space]}, part(k, 0, space)));
      },
      [&](const Index& i, const Expr& sum) { return bias ? sum + bias->at({output_of(i)}) : sum; });
  return move_axis(reshape(y, ir::joined(places, Shape{outputs})), space + 1, 1);
}

}  // namespace ortvk::ops
