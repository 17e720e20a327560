// Pooling.

#include "ops/operator.h"
#include "ops/window.h"

namespace ortvk::ops {
namespace {

Window window_over(const Value& x, const WindowAttributes& attributes) {
  expect_rank(x, 3, SIZE_MAX, "the input");
  return attributes.slide_over(part(x.shape(), 2), Shape(attributes.kernel.begin(), attributes.kernel.end()));
}

/// Reduces each window's elements, those in the padding left out.
Value pool(const Value& x, const Window& window, Reduction reduction, const Finish& finish = {}) {
  const auto term = [&](const Index& index, const Index& tap) {
    const Index source = window.source(part(index, 2), tap);
    const Expr element = x.at(ir::joined(part(index, 0, 2), source));
    return branch(window.is_inside(source), element, identity_of(reduction, element.type()));
  };
  return reduce(like(x, ir::joined(part(x.shape(), 0, 2), window.output)), reduction, window.kernel, term, finish);
}

/// How many taps of the window at `position` lie in the input, or with `with_pads` in the padded input.
Size taps_inside(const Window& window, const Index& position, bool with_pads) {
  const Index first = window.source(position, Index(position.size()));
  Size count = 1;
  for (size_t i = 0; i < position.size(); ++i) {
    const Size skipped = with_pads ? 0 : max(ceil_div(-first[i], window.dilations[i]), 0);
    const Size end = window.input[i] + (with_pads ? window.pads_after[i] : 0);
    count *= min(ceil_div(end - first[i], window.dilations[i]), window.kernel[i]) - skipped;
  }
  return count;
}

Lowering MaxPool(Attributes& attributes) {
  if (attributes.has_output(1)) decline("the output of indices is not supported");
  attributes.ignore("storage_order");  // It concerns only the indices.
  return [geometry = WindowAttributes(attributes)](Call& call) {
    return pool(call.input(0), window_over(call.input(0), geometry), Reduction::kMax);
  };
}

Lowering AveragePool(Attributes& attributes) {
  return [geometry = WindowAttributes(attributes), with_pads = attributes.flag("count_include_pad")](Call& call) {
    const Window window = window_over(call.input(0), geometry);
    return pool(call.input(0), window, Reduction::kSum, [&](const Index& index, const Expr& sum) {
      return sum / cast(value_of(taps_inside(window, part(index, 2), with_pads)), sum.type());
    });
  };
}

template <Reduction kReduction>
Lowering GlobalPool(Attributes& /*attributes*/) {
  return [](Call& call) {
    const Value x = call.input(0);
    expect_rank(x, 2, SIZE_MAX, "the input");
    const Shape space = part(x.shape(), 2);
    return reduce(
        like(x, ir::joined(part(x.shape(), 0, 2), Shape(space.size(), 1))), kReduction, space,
        [&](const Index& index, const Index& at) { return x.at(ir::joined(part(index, 0, 2), at)); },
        [&](const Index&, const Expr& total) {
          return kReduction == Reduction::kSum ? total / cast(value_of(ir::product(space)), total.type()) : total;
        });
  };
}

}  // namespace

std::vector<Operator> pooling_operators() {
  return {
      {"AveragePool", Since(7), 1, kReals, AveragePool},
      {"GlobalAveragePool", Since(1), 1, kReals, GlobalPool<Reduction::kSum>},
      {"GlobalMaxPool", Since(1), 1, kReals, GlobalPool<Reduction::kMax>},
      {"MaxPool", Since(1), 1, kNumbers, MaxPool},
  };
}

}  // namespace ortvk::ops
