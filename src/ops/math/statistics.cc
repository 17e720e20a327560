#include "ops/math/statistics.h"

#include <algorithm>

#include "ops/views.h"

namespace ortvk::ops {
namespace {

std::vector<size_t> listed(const Axes& axes, bool reduced) {
  std::vector<size_t> list;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis] == reduced) list.push_back(axis);
  }
  return list;
}

}  // namespace

Result widened(const Value& x) { return {x.graph(), arithmetic_type(x.type()), x.shape()}; }

Axes axis_range(size_t rank, size_t first, size_t last) {
  Axes axes(rank);
  std::fill(axes.begin() + static_cast<std::ptrdiff_t>(first), axes.begin() + static_cast<std::ptrdiff_t>(last), true);
  return axes;
}

Value reduce_axes(const Result& whole, const Axes& axes, Reduction reduction, const Element& element,
                  const Finish& finish) {
  const std::vector<size_t> reduced = listed(axes, true);
  Result result = whole;
  for (const size_t axis : reduced) result.shape[axis] = 1;
  const auto term = [&](Index index, const Index& inner) {
    for (size_t i = 0; i < reduced.size(); ++i) index[reduced[i]] = inner[i];
    return element(index);
  };
  return reduce(result, reduction, ir::permuted(whole.shape, reduced), term, finish);
}

Value reduce_axes(const Value& x, const Axes& axes, Reduction reduction) {
  return reduce_axes(like(x), axes, reduction, [&](const Index& index) { return x.at(index); });
}

Value mean_of(const Result& whole, const Axes& axes, const Element& element) {
  const Expr count = value_of(ir::product(ir::permuted(whole.shape, listed(axes, true))));
  return reduce_axes(whole, axes, Reduction::kSum, element,
                     [&](const Index&, const Expr& sum) { return sum / cast(count, sum.type()); });
}

Value without_axes(const Value& x, const Axes& axes) {
  return reshape(x, ir::permuted(x.shape(), listed(axes, false)));
}

Value softmax(const Value& x, const Axes& axes) {
  const Value greatest = reduce_axes(x, axes, Reduction::kMax);
  const auto weight = [&](const Index& index) { return exp(x.at(index) - greatest.at(index)); };
  const Value total = reduce_axes(widened(x), axes, Reduction::kSum, weight);
  return map(like(x), [&](const Index& index) { return weight(index) * reciprocal(total.at(index)); });
}

Value log_softmax(const Value& x, const Axes& axes) {
  const Value greatest = reduce_axes(x, axes, Reduction::kMax);
  const auto shifted = [&](const Index& index) { return x.at(index) - greatest.at(index); };
  const Value log_total = reduce_axes(
      widened(x), axes, Reduction::kSum, [&](const Index& index) { return exp(shifted(index)); },
      [](const Index&, const Expr& total) { return log(total); });
  return map(like(x), [&](const Index& index) { return shifted(index) - log_total.at(index); });
}

Value rms_normalized(const Value& x, const Value& weight, float epsilon) {
  expect_shape(weight, {x.extent(-1)}, "a norm's weight");
  const Value square = mean_of(widened(x), axis_range(x.rank(), x.rank() - 1, x.rank()),
                               [&](const Index& i) { return pow(x.at(i), 2); });
  return map(like(x), [&](const Index& i) { return x.at(i) / sqrt(square.at(i) + epsilon) * weight.at({i.back()}); });
}

Moments::Moments(const Value& input, const Axes& axes, float epsilon)
    : x(input),
      mean(mean_of(widened(x), axes, [&](const Index& index) { return x.at(index); })),
      variance(mean_of(widened(x), axes, [&](const Index& index) { return pow(x.at(index) - mean.at(index), 2); })),
      inverse_deviation(
          map(like(variance), [&](const Index& index) { return 1 / sqrt(variance.at(index) + epsilon); })) {}

Expr Moments::standardized(const Index& index) const {
  return (x.at(index) - mean.at(index)) * inverse_deviation.at(index);
}

}  // namespace ortvk::ops
