#include "ops/math/window.h"

#include <algorithm>

namespace ortvk::ops {
namespace {

Ints filled(const Ints& given, size_t count, int64_t fallback, const char* name) {
  if (!given.empty() && given.size() != count) fail("'", name, "' has ", given.size(), " entries but needs ", count);
  return given.empty() ? Ints(count, fallback) : given;
}

}  // namespace

Index Window::source(const Index& position, const Index& tap) const {
  Index index;
  for (size_t i = 0; i < input.size(); ++i)
    index.push_back(position[i] * strides[i] + tap[i] * dilations[i] - pads_before[i]);
  return index;
}

Expr Window::is_inside(const Index& source) const {
  Expr inside = ir::boolean(true);
  for (size_t i = 0; i < input.size(); ++i) {
    if (!pads_before[i].is(0)) inside = inside & below(-1, source[i]);
    const Size last = (output[i] - 1) * strides[i] + (kernel[i] - 1) * dilations[i] - pads_before[i];
    // Without padding the last window seldom overhangs, so this decision holds for all sizes.
    if (!pads_after[i].is(0) || last >= input[i]) inside = inside & below(source[i], input[i]);
  }
  return inside;
}

WindowAttributes::WindowAttributes(Attributes& attributes)
    : auto_pad(attributes.one_of("auto_pad", {"NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"})),
      kernel(attributes.ints("kernel_shape")),
      strides(attributes.ints("strides")),
      dilations(attributes.ints("dilations")),
      pads(attributes.ints("pads")),
      ceil_mode(attributes.flag("ceil_mode")) {
  const auto any_below = [](const Ints& values, int64_t least) {
    return std::any_of(values.begin(), values.end(),
                       [=](int64_t value) { return value < least || value > ir::kMaxElements; });
  };
  if (any_below(kernel, 1) || any_below(strides, 1) || any_below(dilations, 1) || any_below(pads, 0)) {
    decline("a kernel size, stride, dilation or pad is out of range");
  }
}

Window WindowAttributes::complete(const Shape& input, const Shape& kernel_extents) const {
  const size_t count = input.size();
  if (kernel_extents.size() != count || (!kernel.empty() && Shape(kernel.begin(), kernel.end()) != kernel_extents)) {
    fail("the kernel's shape ", kernel_extents, " does not suit the spatial axes ", input, " or 'kernel_shape'");
  }
  const Ints both = auto_pad == "VALID" ? Ints(2 * count) : filled(pads, 2 * count, 0, "pads");
  const Shape sizes(both.begin(), both.end());
  return {input,
          kernel_extents,
          {},
          part(sizes, 0, count),
          part(sizes, count),
          filled(strides, count, 1, "strides"),
          filled(dilations, count, 1, "dilations")};
}

Window WindowAttributes::slide_over(const Shape& input, const Shape& kernel_extents) const {
  Window window = complete(input, kernel_extents);
  for (size_t i = 0; i < input.size(); ++i) {
    const int64_t stride = window.strides[i];
    const Size reach = (window.kernel[i] - 1) * window.dilations[i] + 1;
    if (auto_pad.starts_with("SAME")) {
      window.output.push_back(ceil_div(input[i], stride));
      const Size total = max((window.output[i] - 1) * stride + reach - input[i], 0);
      window.pads_before[i] = (auto_pad == "SAME_UPPER" ? total : total + 1) / 2;
      window.pads_after[i] = total - window.pads_before[i];
      continue;
    }
    const Size room = input[i] + window.pads_before[i] + window.pads_after[i] - reach;
    Size output = (ceil_mode ? ceil_div(room, stride) : room / stride) + 1;
    // A window that would start in the padding at the end does not count.
    if (ceil_mode) output = min(output, ceil_div(input[i] + window.pads_before[i], stride));
    if (output < 0) fail("the window of ", window.kernel, " does not fit the spatial axes ", input);
    window.output.push_back(max(output, 0));
  }
  return window;
}

}  // namespace ortvk::ops
