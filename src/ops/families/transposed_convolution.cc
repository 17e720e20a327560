// Operators that spread each element over a window. They are computed the other way round, as a sum for each output.

#include <algorithm>
#include <numeric>

#include "ops/math/window.h"
#include "ops/operator.h"

namespace ortvk::ops {
namespace {

/// The number that gives 1 when multiplied by `x`, modulo `modulus`, with which `x` shares no factor.
int64_t modular_inverse(int64_t x, int64_t modulus) {
  x %= modulus;
  return x <= 1 ? x : modulus - (modulus * modular_inverse(modulus, x) - 1) / x;
}

/// The taps that reach an element of a window's input. A stride lets only every so-many-th tap do so.
class Overlaps {
 public:
  explicit Overlaps(const Window& window) : window_(window) {
    for (size_t i = 0; i < window.input.size(); ++i) counts_.push_back(ceil_div(window.kernel[i], period(i)));
  }

  /// The most that there can be, on each axis.
  [[nodiscard]] const Shape& counts() const { return counts_; }

  struct Overlap {
    Index tap;
    Index position;  ///< Of the window.
    Expr has_tap = ir::boolean(true);
    Expr has_window = ir::boolean(true);
  };

  [[nodiscard]] Overlap at(const Index& element, const Index& number) const {
    Overlap overlap;
    for (size_t i = 0; i < element.size(); ++i) {
      const int64_t stride = window_.strides[i];
      const int64_t dilation = window_.dilations[i];
      const int64_t common = stride / period(i);
      const int64_t inverse = modular_inverse(dilation / common, period(i));
      if (inverse * period(i) > ir::kMaxElements) fail("the stride ", stride, " is too large to be dilated");
      const Size padded = element[i] + window_.pads_before[i];
      const Size first = padded / common % period(i) * inverse % period(i);
      const Size latest = dilation == 1 ? padded / stride : (padded - first * dilation) / stride;
      overlap.tap.push_back(first + number[i] * period(i));
      overlap.position.push_back(latest - number[i] * (dilation / common));
      overlap.has_tap = overlap.has_tap & equals(padded % common, 0) & below(overlap.tap[i], window_.kernel[i]);
      overlap.has_window = overlap.has_window & within(overlap.position[i], window_.output[i]);
    }
    return overlap;
  }

 private:
  [[nodiscard]] int64_t period(size_t i) const {
    return window_.strides[i] / std::gcd(window_.strides[i], window_.dilations[i]);
  }

  Window window_;
  Shape counts_;
};

struct Transposition {
  explicit Transposition(Attributes& attributes)
      : geometry(attributes),
        groups(attributes.get("group", 1)),
        output_padding(attributes.ints("output_padding")),
        output_shape(attributes.ints("output_shape")) {
    const auto is_bad = [](int64_t value) { return value < 0 || value > ir::kMaxElements; };
    if (std::ranges::any_of(output_padding, is_bad) || std::ranges::any_of(output_shape, is_bad)) {
      decline("'output_padding' or 'output_shape' is out of range");
    }
  }

  /// The window of the convolution that this one undoes: its input is our output.
  [[nodiscard]] Window window(const Shape& space, const Shape& kernel, const std::optional<Shape>& pads) const {
    const size_t count = space.size();
    Window window = geometry.complete(space, kernel);
    window.output = space;
    if (pads && geometry.auto_pad != "VALID") {
      if (pads->size() != 2 * count) fail("the pads have ", pads->size(), " entries but need ", 2 * count);
      window.pads_before = part(*pads, 0, count);
      window.pads_after = part(*pads, count);
    }
    if (!output_padding.empty() && output_padding.size() != count) fail("'output_padding' needs ", count, " entries");
    // Some exporters include the batch and the channels.
    if (!output_shape.empty() && output_shape.size() != count && output_shape.size() != count + 2) {
      fail("'output_shape' needs ", count, " entries");
    }
    for (size_t i = 0; i < count; ++i) {
      const Size full = (space[i] - 1) * window.strides[i] + (kernel[i] - 1) * window.dilations[i] + 1 +
                        (output_padding.empty() ? 0 : output_padding[i]);
      if (!output_shape.empty() || geometry.auto_pad.starts_with("SAME")) {
        window.input[i] = output_shape.empty() ? min(space[i] * window.strides[i], full)
                                               : Size(output_shape[output_shape.size() - count + i]);
        const Size total = max(full - window.input[i], 0);
        window.pads_before[i] = (geometry.auto_pad == "SAME_UPPER" ? total : total + 1) / 2;
        continue;
      }
      const Size extent = full - window.pads_before[i] - window.pads_after[i];
      if (window.pads_before[i] < 0 || window.pads_after[i] < 0 || extent < 0) {
        fail("the pads ", ir::joined(window.pads_before, window.pads_after), " are negative or exceed the output");
      }
      window.input[i] = max(extent, 0);
    }
    return window;
  }

  WindowAttributes geometry;
  int64_t groups;
  Ints output_padding;
  Ints output_shape;
};

// Each spatial axis of the output is split into [stride's step, phase]. A phase is an ordinary convolution with its own
// few taps, so the product is [N, step, phase, step, phase..., group, output] over [taps..., channel].
Value convolve_transposed(const Value& x, const Value& weights, const std::optional<Value>& bias,
                          const Transposition& attributes, const std::optional<Shape>& pads) {
  expect_rank(x, 3, SIZE_MAX, "the input");
  expect_rank(weights, x.rank(), x.rank(), "the weight");
  const int64_t groups = attributes.groups;
  if (groups < 1 || x.extent(1) != weights.extent(0) || weights.extent(0) % groups != 0) {
    fail("the weight does not suit ", Shape{x.extent(1)}, " input channels in ", groups, " groups");
  }
  const Size channels = weights.extent(0) / groups;
  const Size& group_outputs = weights.extent(1);
  if (bias) expect_shape(*bias, {group_outputs * groups}, "the bias");
  const Window window = attributes.window(part(x.shape(), 2), part(weights.shape(), 2), pads);
  const Overlaps overlaps(window);
  const size_t space = window.input.size();
  const Shape phases(window.strides.begin(), window.strides.end());
  const Shape depth = ir::joined(overlaps.counts(), Shape{channels});

  // [phases..., group, output, taps..., channel]. The choice of zero keeps it from being a view, so it is made once.
  const Shape filter_shape = ir::joined(ir::joined(phases, Shape{groups, group_outputs}), depth);
  const Value filters = map(like(weights, filter_shape), [&](const Index& i) {
    const auto overlap = overlaps.at(part(i, 0, space), part(i, space + 2, 2 * space + 2));
    const Index source = ir::joined(Index{i[space] * channels + i.back(), i[space + 1]}, overlap.tap);
    return branch(overlap.has_tap, weights.at(source), 0);
  });

  Shape split{x.extent(0)};
  Shape merged{x.extent(0)};
  for (size_t axis = 0; axis < space; ++axis) {
    const Size steps = ceil_div(window.input[axis], phases[axis]);
    split.insert(split.end(), {steps, phases[axis]});
    merged.push_back(steps * phases[axis]);
  }
  const size_t group = split.size();
  const Value channels_last = move_axis(x, 1, space + 1);
  const Value y = product(
      like(x, ir::joined(split, Shape{groups, group_outputs})), depth,
      [&](const Index& i, const Index& k) {
        Index element;
        for (size_t axis = 0; axis < space; ++axis) element.push_back(i[2 * axis + 1] * phases[axis] + i[2 * axis + 2]);
        const auto overlap = overlaps.at(element, k);
        const Index source = ir::joined(Index{i[0]}, overlap.position);
        // The zero that stands for a missing tap would turn an infinite input into NaN.
        return when(overlap.has_window & overlap.has_tap,
                    channels_last.at(ir::joined(source, Index{i[group] * channels + k.back()})));
      },
      [&](const Index& i, const Index& k) {
        Index phase;
        for (size_t axis = 0; axis < space; ++axis) phase.push_back(i[2 * axis + 2]);
        return filters.at(ir::joined(ir::joined(phase, part(i, group)), k));
      },
      [&](const Index& i, const Expr& sum) {
        return bias ? sum + bias->at({i[group] * group_outputs + i.back()}) : sum;
      });

  const Value whole = reshape(y, ir::joined(merged, Shape{group_outputs * groups}));
  return map(like(x, ir::joined(Shape{x.extent(0), whole.extent(-1)}, window.input)),
             [&](const Index& i) { return whole.at(ir::joined(ir::joined(Index{i[0]}, part(i, 2)), Index{i[1]})); });
}

Lowering ConvTranspose(Attributes& attributes) {
  return [transposition = Transposition(attributes)](Call& call) {
    return convolve_transposed(call.input(0), call.input(1), call.optional_input(2), transposition, std::nullopt);
  };
}

Lowering ConvTransposeWithDynamicPads(Attributes& attributes) {
  return [transposition = Transposition(attributes)](Call& call) {
    const auto pads = call.optional_input(2);
    return convolve_transposed(call.input(0), call.input(1), call.optional_input(3), transposition,
                               pads ? std::optional(call.sizes(*pads)) : std::nullopt);
  };
}

Lowering Col2Im(Attributes& attributes) {
  return [geometry = WindowAttributes(attributes)](Call& call) {
    const Value columns = call.input(0);
    expect_rank(columns, 3, 3, "the input");
    const Shape image = call.sizes(call.input(1));
    const Ints block = call.integers(call.input(2));
    if (std::ranges::any_of(block, [](int64_t extent) { return extent < 1; })) fail("the block must not be empty");
    const Window window = geometry.slide_over(image, Shape(block.begin(), block.end()));
    const Size taps = ir::product(window.kernel);
    const Size channels = columns.extent(1) / taps;
    expect_shape(columns, {columns.extent(0), channels * taps, ir::product(window.output)}, "the input");
    const Overlaps overlaps(window);
    const Reduction reduction = columns.type() == DType::kBool ? Reduction::kMax : Reduction::kSum;
    return reduce(like(columns, ir::joined(Shape{columns.extent(0), channels}, image)), reduction, overlaps.counts(),
                  [&](const Index& i, const Index& number) {
                    const auto overlap = overlaps.at(part(i, 2), number);
                    return when(overlap.has_tap & overlap.has_window,
                                columns.at({i[0], i[1] * taps + ir::flatten(overlap.tap, window.kernel),
                                            ir::flatten(overlap.position, window.output)}));
                  });
  };
}

}  // namespace

std::vector<Operator> transposed_convolution_operators() {
  return {
      {"Col2Im", Since(18), 3, kAnyType, Col2Im},
      {"ConvTranspose", Since(1), 3, kReals, ConvTranspose, ir::Role::kLinear},
      {"ConvTransposeWithDynamicPads", Since(1), 4, kReals, ConvTransposeWithDynamicPads, ir::Role::kOther, kMicrosoft},
  };
}

}  // namespace ortvk::ops
