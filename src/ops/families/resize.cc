// Resize and Upsample: their attributes, and the scale and the extent that their inputs give each axis.

#include <algorithm>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/trace.h"
#include "ops/attributes.h"
#include "ops/math/interpolation.h"
#include "ops/operator.h"

namespace ortvk::ops {
namespace {

struct ResizeSettings {
  std::string mode;
  std::string coordinates = "asymmetric";
  std::string rounding;  ///< Empty before opset 11: down where an axis grows and up where it shrinks.
  std::string aspect = "stretch";
  Ints axes;
  float cubic_slope = 0;
  float outside_value = 0;
  bool exclude_outside = false;
  bool antialias = false;

  [[nodiscard]] bool crops() const { return coordinates == "tf_crop_and_resize"; }
  /// The type of scales and coordinates.
  [[nodiscard]] DType real(const Value& x) const { return mode == "nearest" ? DType::kF32 : real_type(x.type()); }
};

/// What happens to one axis.
struct Stretch {
  size_t axis = 0;
  Size input;
  Size output;
  Expr scale;
  Expr start = 0;  ///< The part that is cropped, as fractions of the input.
  Expr end = 1;
};

/// A length rounded down. One that no tensor can have is an error.
Size to_extent(const Expr& length) {
  if (!decide(length < ir::kMaxElements)) fail("the result would be too large");
  return max(to_size(cast(length, DType::kI32)), 0);
}

/// The scale if it is a whole number on every run, else 0.
int64_t whole_factor(const Expr& scale) {
  const Expr is_whole = equal(scale, floor(scale)) & (scale < ir::kMaxElements);
  return is_whole.is(1) ? to_size(cast(scale, DType::kI64)).offset() : 0;
}

/// The CPU provider takes a coordinate that is this close to the middle between two elements for a tie.
constexpr float kTie = 1e-6F;

/// What the rounded `quotient` lacks of `a / b`. The factors are split into halves, whose products are exact.
Expr rounding_error(const Expr& quotient, const Expr& a, const Expr& b) {
  const auto upper_half = [](const Expr& x) { return x * 4097 - (x * 4097 - x); };
  Expr rest = a;
  for (const Expr& left : {upper_half(quotient), quotient - upper_half(quotient)}) {
    for (const Expr& right : {upper_half(b), b - upper_half(b)}) rest = rest - left * right;
  }
  return rest / b;
}

/// Where in the input an element of the output lies. The order of operations is the CPU provider's, so that ties fall
/// on the same side.
Expr coordinate(const Stretch& stretch, const Size& index, const std::string& mode) {
  const DType real = stretch.scale.type();
  const Expr i = real_of(index, real);
  const Expr last = real_of(stretch.input - 1, real);
  const Expr steps = real_of(max(stretch.output - 1, 1), real);
  const Expr is_single = below(stretch.output, 2);
  if (mode == "asymmetric") return i / stretch.scale;
  if (mode == "align_corners") return i * last / steps;
  if (mode == "tf_half_pixel_for_nn") return select(equal(stretch.scale, 1), i, (i + 0.5) / stretch.scale);
  if (mode == "tf_crop_and_resize") {
    return select(is_single, 0.5 * (stretch.start + stretch.end) * last,
                  stretch.start * last + i * (stretch.end - stretch.start) * last / steps);
  }
  const Expr quotient = (i + 0.5) / stretch.scale;
  const Expr centre = quotient - 0.5;
  if (mode == "pytorch_half_pixel") return select(is_single, 0, centre);
  if (mode == "half_pixel") return centre;
  const Expr input = real_of(stretch.input, real);
  const Expr offset = input / 2 * (1 - real_of(stretch.output, real) / (stretch.scale * input));
  // Here the CPU provider computes in float64, and rounds once.
  return centre + (real == DType::kF32 ? offset + rounding_error(quotient, i + 0.5, stretch.scale) : offset);
}

/// At a whole factor the nearest element is `(index + shift) / factor`, in the modes that divide by the scale.
int64_t whole_shift(int64_t factor, const ResizeSettings& settings) {
  // In halves of an output element.
  int64_t shift = 1 - factor;
  if (settings.coordinates == "asymmetric") shift = 0;
  if (settings.coordinates == "tf_half_pixel_for_nn") shift = 1;
  if (settings.rounding == "round_prefer_floor") shift += factor - 1;
  if (settings.rounding == "round_prefer_ceil") shift += factor;
  if (settings.rounding == "ceil") shift += 2 * factor - 1;
  return (Size(shift) / 2).offset();
}

Size nearest(const Stretch& stretch, const Size& index, const ResizeSettings& settings) {
  const int64_t factor = whole_factor(stretch.scale);
  const bool divides = !settings.crops() && settings.coordinates != "align_corners";
  if (factor > 0 && divides && same(stretch.output, stretch.input * factor)) {
    const int64_t shift = whole_shift(factor, settings);
    return shift == 0 ? index / factor : clamped((index + shift) / factor, stretch.input);
  }
  const Expr exact = coordinate(stretch, index, settings.coordinates);
  const Expr fraction = exact - floor(exact);
  Expr up = (stretch.scale < 1) & (fraction > 0);
  if (settings.rounding == "floor") up = ir::boolean(false);
  if (settings.rounding == "ceil") up = fraction > 0;
  if (settings.rounding == "round_prefer_floor") up = fraction - 0.5 > kTie;
  if (settings.rounding == "round_prefer_ceil") up = fraction - 0.5 >= -kTie;
  return clamped(to_size(cast(floor(exact) + cast(up, exact.type()), DType::kI32)), stretch.input);
}

Shape stretched(Shape shape, std::span<const Stretch> stretches) {
  for (const Stretch& stretch : stretches) shape[stretch.axis] = stretch.output;
  return shape;
}

/// The taps of one axis, for each element of the output.
class Taps {
 public:
  Taps(ir::Graph& graph, const Stretch& stretch, const ResizeSettings& settings)
      : stretch_(stretch),
        settings_(settings),
        filter_(settings.mode == "cubic" ? Filter::cubic(settings.cubic_slope) : Filter::linear()),
        widens_(settings.antialias && !(stretch.scale >= 1).is(1)),
        radius_(filter_.radius) {
    if (widens_) {
      // An output that is not empty needs no more than this bound, which keeps a scale near 0 harmless.
      const Expr most = real_of((stretch.input * 2 + 1) * filter_.radius, stretch.scale.type());
      radius_ = to_extent(minimum(ceil(filter_.radius / minimum(stretch.scale, 1)), most));
    }
    if (widens_ || settings.exclude_outside) {
      totals_ = sum_taps({graph, stretch.scale.type(), {stretch.output}}, {count()},
                         [&](const Index& index, const Index& tap) { return weight(index[0], tap[0]); });
    }
  }

  [[nodiscard]] Size count() const { return radius_ * 2; }
  [[nodiscard]] Size source(const Size& index, const Size& tap) const {
    return position(index).whole + tap + 1 - radius_;
  }

  [[nodiscard]] Expr weight(const Size& index, const Size& tap) const {
    const Expr distance = real_of(tap + 1 - radius_, stretch_.scale.type()) - position(index).fraction;
    const Expr full =
        widens_ ? filter_.at(distance * minimum(stretch_.scale, 1)) : filter_.weight(position(index), tap);
    return settings_.exclude_outside ? select(within(source(index, tap), stretch_.input), full, 0) : full;
  }

  /// Divides a weighted sum by the sum of the weights.
  [[nodiscard]] Expr normalized(const Size& index, const Expr& sum) const {
    return totals_ ? select(equal(totals_->at({index}), 0), sum, sum / totals_->at({index})) : sum;
  }

 private:
  [[nodiscard]] Position position(const Size& index) const {
    return Position(coordinate(stretch_, index, settings_.coordinates));
  }

  const Stretch& stretch_;
  const ResizeSettings& settings_;
  Filter filter_;
  bool widens_;
  Size radius_;
  std::optional<Value> totals_;
};

/// Filters along all of `stretches` at once.
Value interpolate(const Value& x, DType type, std::span<const Stretch> stretches, const ResizeSettings& settings) {
  std::vector<Taps> taps;
  Shape counts;
  for (const Stretch& stretch : stretches) counts.push_back(taps.emplace_back(x.graph(), stretch, settings).count());
  return sum_taps(
      {x.graph(), type, stretched(x.shape(), stretches)}, counts,
      [&](const Index& index, const Index& tap) {
        Index source = index;
        Expr weight = 1;
        for (size_t i = 0; i < taps.size(); ++i) {
          const size_t axis = stretches[i].axis;
          source[axis] = clamped(taps[i].source(index[axis], tap[i]), stretches[i].input);
          weight = weight * taps[i].weight(index[axis], tap[i]);
        }
        return weight * cast(x.at(source), weight.type());
      },
      [&](const Index& index, Expr sum) {
        for (size_t i = 0; i < taps.size(); ++i) sum = taps[i].normalized(index[stretches[i].axis], sum);
        // Like the CPU provider, plain linear interpolation of integers truncates.
        const bool rounds = is_integer(type) && (settings.antialias || settings.mode == "cubic");
        return from_real(rounds ? floor(sum + 0.5) : sum, type);
      });
}

Value sample_axes(const Value& x, std::span<const Stretch> stretches, const ResizeSettings& settings) {
  if (settings.mode == "nearest") {
    return map(like(x, stretched(x.shape(), stretches)), [&](Index index) {
      for (const Stretch& stretch : stretches) index[stretch.axis] = nearest(stretch, index[stretch.axis], settings);
      return x.at(index);
    });
  }
  Value y = x;
  if (settings.antialias) {
    // As in Pillow and the CPU provider, the last axis goes first, and integers are rounded and clipped after each.
    std::vector<Stretch> order(stretches.begin(), stretches.end());
    std::ranges::sort(order, std::greater(), &Stretch::axis);
    for (const Stretch& stretch : order) {
      const bool narrows = is_integer(x.type()) || &stretch == &order.back();
      y = interpolate(y, narrows ? x.type() : settings.real(x), {&stretch, 1}, settings);
    }
    return y;
  }
  // The filter is separable, so a pass takes only as many axes as keep its taps few.
  const size_t at_once = settings.mode == "cubic" ? 2 : 3;
  for (; stretches.size() > at_once; stretches = stretches.subspan(at_once)) {
    y = interpolate(y, settings.real(x), stretches.first(at_once), settings);
  }
  return interpolate(y, x.type(), stretches, settings);
}

/// Axes without a stretch stay as they are.
Value resample(const Value& x, std::span<const Stretch> stretches, const ResizeSettings& settings) {
  const Value y = sample_axes(x, stretches, settings);
  if (!settings.crops()) return y;
  return map(like(y), [&](const Index& index) {
    Expr inside = ir::boolean(true);
    for (const Stretch& stretch : stretches) {
      const Expr place = coordinate(stretch, index[stretch.axis], settings.coordinates);
      inside = inside & (place >= 0) & (place <= real_of(stretch.input - 1, place.type()));
    }
    return select(inside, y.at(index), settings.outside_value);
  });
}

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
