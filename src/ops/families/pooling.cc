// Pooling.

#include "ops/math/window.h"
#include "ops/operator.h"

namespace ortvk::ops {
namespace {

Window window_over(const Value& x, const WindowAttributes& attributes) {
  expect_rank(x, 3, SIZE_MAX, "the input");
  return attributes.slide_over(part(x.shape(), 2), Shape(attributes.kernel.begin(), attributes.kernel.end()));
}

Shape pooled_shape(const Value& x, const Window& window) { return ir::joined(part(x.shape(), 0, 2), window.output); }

/// Reduces `term(index, source)` over each window's elements, those in the padding left out.
Value pool(const Result& result, const Window& window, Reduction reduction, const Term& term,
           const Finish& finish = {}) {
  const auto masked = [&](const Index& index, const Index& tap) {
    const Index source = window.source(part(index, 2), tap);
    const Expr each = term(index, ir::joined(part(index, 0, 2), source));
    return branch(window.is_inside(source), each, identity_of(reduction, each.type()));
  };
  return reduce(result, reduction, window.kernel, masked, finish);
}

Term elements_of(const Value& x) {
  return [x](const Index&, const Index& source) { return x.at(source); };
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

/// The position in `x` of each window's first maximum, or -1 for a window that holds only padding.
Value positions_of_maxima(const Value& x, const Window& window, bool column_major) {
  const Shape shape = pooled_shape(x, window);
  // Not the operator's own result, which may be stored rounded for the sake of its readers.
  const Value greatest = pool({x.graph(), arithmetic_type(x.type()), shape}, window, Reduction::kMax, elements_of(x));
  const auto candidate = [&](const Index& index, const Index& source) {
    const Expr wins = equal(x.at(source), greatest.at(index)) | is_nan(x.at(source));
    return select(wins, cast(value_of(ir::flatten(part(source, 2), window.input)), DType::kI32), INT32_MAX);
  };
  const auto finish = [&](const Index& index, const Expr& first) {
    Size place = to_size(first);
    if (column_major) {
      const Index at = ir::unflatten(place, window.input);
      place = ir::flatten(Index(at.rbegin(), at.rend()), Shape(window.input.rbegin(), window.input.rend()));
    }
    const Size plane = index[0] * x.extent(1) + index[1];
    return select(first < INT32_MAX, value_of(plane * ir::product(window.input) + place), -1);
  };
  return pool({x.graph(), DType::kI64, shape}, window, Reduction::kMin, candidate, finish);
}

Lowering MaxPool(Attributes& attributes) {
  return [geometry = WindowAttributes(attributes), has_indices = attributes.has_output(1),
          column_major = attributes.flag("storage_order")](Call& call) {
    const Value x = call.input(0);
    const Window window = window_over(x, geometry);
    Outputs outputs = pool(like(x, pooled_shape(x, window)), window, Reduction::kMax, elements_of(x));
    if (has_indices) outputs.push_back(positions_of_maxima(x, window, column_major));
    return outputs;
  };
}

Lowering AveragePool(Attributes& attributes) {
  return [geometry = WindowAttributes(attributes), with_pads = attributes.flag("count_include_pad")](Call& call) {
    const Value x = call.input(0);
    const Window window = window_over(x, geometry);
    const auto average = [&](const Index& index, const Expr& sum) {
      return sum / cast(value_of(max(taps_inside(window, part(index, 2), with_pads), 1)), sum.type());
    };
    return pool(like(x, pooled_shape(x, window)), window, Reduction::kSum, elements_of(x), average);
  };
}

int64_t read_power(Attributes& attributes) {
  const int64_t p = attributes.get("p", 2);
  if (p < 1) decline("'p' must be positive");
  return p;
}

Value lp_pool(const Value& x, const Window& window, int64_t p) {
  return pool(
      like(x, pooled_shape(x, window)), window, Reduction::kSum,
      [&](const Index&, const Index& source) { return pow(abs(x.at(source)), p); },
      [&](const Index&, const Expr& sum) { return pow(sum, 1 / static_cast<double>(p)); });
}

Lowering LpPool(Attributes& attributes) {
  return [geometry = WindowAttributes(attributes), p = read_power(attributes)](Call& call) {
    return lp_pool(call.input(0), window_over(call.input(0), geometry), p);
  };
}

/// The one window that covers all spatial axes.
Window global_window(const Value& x) {
  expect_rank(x, 2, SIZE_MAX, "the input");
  const Shape space = part(x.shape(), 2);
  const size_t count = space.size();
  return {space, space, Shape(count, 1), Shape(count), Shape(count), Ints(count, 1), Ints(count, 1)};
}

template <Reduction kReduction>
Lowering GlobalPool(Attributes& /*attributes*/) {
  return [](Call& call) {
    const Value x = call.input(0);
    const Window window = global_window(x);
    const auto finish = [&](const Index&, const Expr& total) {
      return kReduction == Reduction::kSum ? total / cast(value_of(ir::product(window.input)), total.type()) : total;
    };
    return pool(like(x, pooled_shape(x, window)), window, kReduction, elements_of(x), finish);
  };
}

Lowering GlobalLpPool(Attributes& attributes) {
  return [p = read_power(attributes)](Call& call) { return lp_pool(call.input(0), global_window(call.input(0)), p); };
}

}  // namespace

std::vector<Operator> pooling_operators() {
  return {
      {"AveragePool", Since(7), 1, kReals, AveragePool},
      {"GlobalAveragePool", Since(1), 1, kReals, GlobalPool<Reduction::kSum>},
      {"GlobalLpPool", Since(2), 1, kReals, GlobalLpPool},
      {"GlobalMaxPool", Since(1), 1, kReals, GlobalPool<Reduction::kMax>},
      {"LpPool", Since(2), 1, kReals, LpPool},
      {"MaxPool", Since(1), 1, kNumbers, MaxPool},
  };
}

}  // namespace ortvk::ops
