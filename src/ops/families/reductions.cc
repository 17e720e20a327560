// Reductions over chosen axes.

#include "ops/operator.h"
#include "ops/statistics.h"

namespace ortvk::ops {
namespace {

/// Reads the axes in the ways of all opsets, and hands them to `compute`, whose result keeps them with extent 1.
Lowering over_axes(Attributes& attributes, Value (*compute)(const Value&, const Axes&)) {
  return [compute, listed = attributes.find<Ints>("axes"), keep = attributes.flag("keepdims", true),
          none_if_empty = attributes.flag("noop_with_empty_axes")](Call& call) {
    const Value x = call.input(0);
    const Ints named = call.integers(1, listed).value_or(Ints());
    Axes axes(x.rank(), named.empty() && !none_if_empty);
    for (const int64_t axis : named) axes[normalize_axis(axis, x.rank())] = true;
    const Value y = compute(x, axes);
    return keep ? y : without_axes(y, axes);
  };
}

template <Reduction kReduction>
Lowering Reduce(Attributes& attributes) {
  return over_axes(attributes, [](const Value& x, const Axes& axes) { return reduce_axes(x, axes, kReduction); });
}

Lowering ReduceMean(Attributes& attributes) {
  return over_axes(attributes, [](const Value& x, const Axes& axes) {
    return mean_of(like(x), axes, [&](const Index& i) { return x.at(i); });
  });
}

}  // namespace

std::vector<Operator> reductions_operators() {
  return {
      {"ReduceMax", Since(1), 2, kAnyType, Reduce<Reduction::kMax>},
      {"ReduceMean", Since(1), 2, kNumbers, ReduceMean},
      {"ReduceMin", Since(1), 2, kAnyType, Reduce<Reduction::kMin>},
      {"ReduceProd", Since(1), 2, kNumbers, Reduce<Reduction::kProduct>},
      {"ReduceSum", Since(1), 2, kNumbers, Reduce<Reduction::kSum>},
  };
}

}  // namespace ortvk::ops
