// Resize and Upsample: their attributes, and the scale and the extent that their inputs give each axis.

#include <algorithm>

#include "ir/trace.h"
#include "ops/math/resampling.h"
#include "ops/operator.h"

namespace ortvk::ops {
namespace {

void apply_scales(std::vector<Stretch>& stretches, const std::vector<Expr>& scales, DType real) {
  if (scales.size() != stretches.size()) fail("there are ", scales.size(), " scales for ", stretches.size(), " axes");
  for (size_t i = 0; i < scales.size(); ++i) {
    Stretch& stretch = stretches[i];
    if (!decide(scales[i] > 0)) fail("each scale must be greater than 0");
    stretch.scale = cast(decide(equal(scales[i], 1)) ? Expr(1) : scales[i], real);
    const int64_t factor = whole_factor(stretch.scale);
    stretch.output = factor > 0 ? stretch.input * factor : to_extent(scales[i] * real_of(stretch.input, DType::kF32));
  }
}

void apply_sizes(std::vector<Stretch>& stretches, const Shape& sizes, const std::string& aspect, DType real) {
  if (sizes.size() != stretches.size()) fail("there are ", sizes.size(), " sizes for ", stretches.size(), " axes");
  Expr common;
  for (size_t i = 0; i < sizes.size(); ++i) {
    Stretch& stretch = stretches[i];
    if (sizes[i] < 0 || sizes[i] > ir::kMaxElements) fail("the sizes ", sizes, " are out of range");
    if (decide(equals(stretch.input, 0) & below(0, sizes[i]))) fail("an empty axis cannot be resized to ", sizes);
    stretch.output = sizes[i] == stretch.input ? stretch.input : max(sizes[i], 0);
    const Size factor = stretch.output / stretch.input;
    stretch.scale = factor.is_constant() && !factor.is(0) && same(factor * stretch.input, stretch.output)
                        ? real_of(factor, real)
                        : real_of(stretch.output, real) / real_of(max(stretch.input, 1), real);
    if (!common.defined()) common = stretch.scale;
    common = aspect == "not_larger" ? minimum(common, stretch.scale) : maximum(common, stretch.scale);
  }
  if (aspect == "stretch") return;
  for (Stretch& stretch : stretches) {
    stretch.scale = common;
    stretch.output = to_extent(common * real_of(stretch.input, real) + 0.5);
  }
}

std::vector<Stretch> listed_axes(const Value& x, const Ints& axes) {
  std::vector<Stretch> stretches;
  for (size_t i = 0; i < (axes.empty() ? x.rank() : axes.size()); ++i) {
    const size_t axis = axes.empty() ? i : normalize_axis(axes[i], x.rank());
    if (std::ranges::any_of(stretches, [&](const Stretch& other) { return other.axis == axis; })) {
      fail("axis ", axis, " is listed twice");
    }
    stretches.push_back({.axis = axis, .input = x.shape()[axis]});
  }
  return stretches;
}

/// Whether an axis keeps its size is always a guard: filtering it would round, and spread an infinity to its
/// neighbours.
Value resize(const Value& x, std::vector<Stretch> stretches, const ResizeSettings& settings) {
  std::erase_if(stretches, [](const Stretch& stretch) {
    return stretch.scale.is(1) && decide(equal(stretch.start, 0) & equal(stretch.end, 1));
  });
  return stretches.empty() ? x : resample(x, stretches, settings);
}

ResizeSettings read_mode(Attributes& attributes) {
  ResizeSettings settings{.mode = attributes.one_of("mode", {"nearest", "linear", "cubic"})};
  const DType type = attributes.input_type(0);
  if (settings.mode != "nearest" && !is_float(type) && (type == DType::kBool || bits(type) > 32)) {
    decline(type, " cannot be interpolated");
  }
  return settings;
}

/// Also Resize of opset 10.
Lowering Upsample(Attributes& attributes) {
  return [settings = read_mode(attributes), fixed = attributes.find<std::vector<float>>("scales")](Call& call) {
    const Value x = call.input(0);
    std::vector<Expr> scales = fixed ? std::vector<Expr>() : call.host_elements(call.input(1));
    for (const float scale : fixed.value_or(std::vector<float>())) scales.push_back(cast(Expr(scale), DType::kF32));
    std::vector<Stretch> stretches = listed_axes(x, {});
    apply_scales(stretches, scales, settings.real(x));
    return resize(x, std::move(stretches), settings);
  };
}

Lowering Resize(Attributes& attributes) {
  if (attributes.version() < 11) return Upsample(attributes);
  ResizeSettings settings = read_mode(attributes);
  settings.coordinates = attributes.one_of("coordinate_transformation_mode",
                                           {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                            "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
  settings.rounding = attributes.one_of("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  settings.aspect = attributes.one_of("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  settings.axes = attributes.ints("axes");
  settings.cubic_slope = attributes.get("cubic_coeff_a", -0.75F);
  settings.outside_value = attributes.get("extrapolation_value", 0.0F);
  settings.exclude_outside = attributes.flag("exclude_outside");
  settings.antialias = attributes.flag("antialias");

  return [settings](Call& call) {
    // Opset 11 leaves an input out by making it empty.
    const auto given = [&](size_t i) {
      const auto list = call.optional_input(i);
      return list && list->count() != 0 ? list : std::nullopt;
    };
    const Value x = call.input(0);
    const DType real = settings.real(x);
    std::vector<Stretch> stretches = listed_axes(x, settings.axes);
    if (given(2).has_value() == given(3).has_value()) fail("exactly one of the scales and the sizes must be given");
    if (given(2)) {
      apply_scales(stretches, call.host_elements(call.input(2)), real);
    } else {
      apply_sizes(stretches, call.sizes(call.input(3)), settings.aspect, real);
    }
    if (settings.crops() && given(1)) {
      expect_shape(call.input(1), {2 * stretches.size()}, "the region of interest");
      const std::vector<Expr> region = call.host_elements(call.input(1));
      for (size_t i = 0; i < stretches.size(); ++i) {
        stretches[i].start = cast(region[i], real);
        stretches[i].end = cast(region[stretches.size() + i], real);
      }
    }
    return resize(x, std::move(stretches), settings);
  };
}

}  // namespace

std::vector<Operator> resize_operators() {
  return {
      {"Resize", Since(10), 4, kAnyType, Resize},
      {"Upsample", Since(7), 2, kAnyType, Upsample},
  };
}

}  // namespace ortvk::ops
