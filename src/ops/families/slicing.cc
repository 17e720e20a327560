// Operators that cut, join, pad and mask tensors.
#include <algorithm>
#include <numeric>

#include "ops/operator.h"

namespace ortvk::ops {
namespace {

/// The axes that a node names, each at most once, or else the first `otherwise` of them.
std::vector<size_t> distinct_axes(const std::optional<Ints>& named, size_t rank, size_t otherwise) {
  Ints leading(otherwise);
  std::iota(leading.begin(), leading.end(), 0);
  std::vector<size_t> axes;
  for (const int64_t axis : named ? *named : leading) {
    if (std::ranges::count(axes, normalize_axis(axis, rank)) != 0) fail("axis ", axis, " is named twice");
    axes.push_back(normalize_axis(axis, rank));
  }
  return axes;
}

/// A bound, counted from the start and brought into [low, high]. It decides, so that the usual sizes stay plain.
Size clamped(Size bound, const Size& extent, const Size& low, const Size& high) {
  if (bound < -ir::kMaxElements) return low;
  if (bound < 0) bound += extent;
  return bound > high ? high : (bound < low ? low : bound);
}

Lowering Slice(Attributes& attributes) {
  const auto as_sizes = [](const Ints& values) { return Shape(values.begin(), values.end()); };
  return [fixed_starts = as_sizes(attributes.ints("starts")), fixed_ends = as_sizes(attributes.ints("ends")),
          fixed_axes = attributes.find<Ints>("axes"), by_inputs = attributes.version() >= 10](Call& call) {
    const Value x = call.input(0);
    const Shape starts = by_inputs ? call.sizes(call.input(1)) : fixed_starts;
    const Shape ends = by_inputs ? call.sizes(call.input(2)) : fixed_ends;
    const std::vector<size_t> axes = distinct_axes(call.integers(3, fixed_axes), x.rank(), starts.size());
    const Ints steps = call.integers(4, std::nullopt).value_or(Ints(starts.size(), 1));
    if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size()) {
      fail("the starts, ends, axes and steps differ in number");
    }
    Shape shape = x.shape();
    Index first(x.rank());
    Ints strides(x.rank(), 1);
    for (size_t i = 0; i < starts.size(); ++i) {
      const size_t axis = axes[i];
      const Size& extent = x.shape()[axis];
      if (steps[i] == 0) fail("a step is 0");
      const int64_t step = strides[axis] = std::clamp(steps[i], -ir::kMaxElements, ir::kMaxElements);
      first[axis] = clamped(starts[i], extent, 0, step > 0 ? extent : extent - 1);
      const Size distance = step > 0 ? clamped(ends[i], extent, 0, extent) - first[axis]
                                     : min(first[axis], extent - 1) - clamped(ends[i], extent, -1, extent - 1);
      shape[axis] = distance < 0 ? 0 : ceil_div(distance, std::abs(step));
    }
    return map(like(x, shape), [&](Index index) {
      for (size_t axis = 0; axis < x.rank(); ++axis) index[axis] = first[axis] + index[axis] * strides[axis];
      return x.at(index);
    });
  };
}

Lowering Split(Attributes& attributes) {
  attributes.ignore("num_outputs");  // It must equal the number of outputs.
  return [named_axis = attributes.get("axis", 0), listed = attributes.ints("split"), count = attributes.output_count(),
          may_be_uneven = attributes.version() >= 18](Call& call) {
    const Value x = call.input(0);
    const size_t axis = normalize_axis(named_axis, x.rank());
    const Size& extent = x.shape()[axis];
    const auto given = call.optional_input(1);
    Shape lengths = given ? call.sizes(*given) : Shape(listed.begin(), listed.end());
    if (lengths.empty()) {
      lengths.assign(count, ceil_div(extent, count));
      if (may_be_uneven) lengths.back() = extent - lengths.front() * (count - 1);
    }
    if (lengths.size() != count || std::accumulate(lengths.begin(), lengths.end(), Size()) != extent) {
      fail("axis ", axis, " cannot be split into ", count, " parts of ", lengths);
    }
    Outputs parts;
    Size start;
    for (const Size& length : lengths) {
      if (length < 0) fail("axis ", axis, " cannot be split into parts of ", lengths);
      parts.push_back(narrow(x, axis, start, length));
      start += length;
    }
    return parts;
  };
}

/// Drops the parts that have no places on the axis and do not fit the others. A Loop that takes no turn gives such
/// parts, as it cannot know their other extents. Where all parts fit, this leaves no guard on their being empty.
std::vector<Value> fitting_parts(std::vector<Value> parts, size_t axis) {
  const auto fit = [&](const Value& a, const Value& b) {
    return a.rank() == b.rank() && with(a.shape(), axis, 0) == with(b.shape(), axis, 0);
  };
  const auto adds_nothing = [&](const Value& x) { return axis < x.rank() && x.shape()[axis] == 0; };
  if (std::ranges::all_of(parts, [&](const Value& x) { return fit(x, parts.front()); })) return parts;
  const auto filled = std::ranges::find_if_not(parts, adds_nothing);
  const Value model = filled == parts.end() ? parts.front() : *filled;
  std::erase_if(parts, [&](const Value& x) { return x.rank() == model.rank() && adds_nothing(x) && !fit(x, model); });
  return parts;
}

Lowering Concat(Attributes& attributes) {
  return [named_axis = attributes.required<int64_t>("axis")](Call& call) {
    const size_t axis = normalize_axis(named_axis, call.input(0).rank());
    return concat(fitting_parts(call.inputs(), axis), axis);
  };
}

/// Where a padded coordinate reads, among `extent` elements.
Size padding_source(const std::string& mode, const Size& at, const Size& extent) {
  if (mode == "edge") return min(max(at, 0), extent - 1);
  if (mode == "wrap") return at % extent;
  const Size period = max(extent * 2 - 2, 1);
  return min(at % period, period - at % period);
}

Lowering Pad(Attributes& attributes) {
  return [mode = attributes.one_of("mode", {"constant", "reflect", "edge", "wrap"}), listed = attributes.ints("pads"),
          fixed_value = attributes.get("value", 0.0F)](Call& call) {
    const Value x = call.input(0);
    const auto given = call.optional_input(1);
    const Shape pads = given ? call.sizes(*given) : Shape(listed.begin(), listed.end());
    const std::vector<size_t> axes = distinct_axes(call.integers(3, std::nullopt), x.rank(), x.rank());
    if (pads.size() != 2 * axes.size()) fail("there are ", pads.size(), " pads for ", axes.size(), " axes");
    Shape before(x.rank());
    Shape after(x.rank());
    Shape shape = x.shape();
    for (size_t i = 0; i < axes.size(); ++i) {
      const size_t axis = axes[i];
      before[axis] = pads[i];
      after[axis] = pads[axes.size() + i];
      shape[axis] = x.shape()[axis] + before[axis] + after[axis];
    }
    return map(like(x, shape), [&](Index index) {
      Expr inside = ir::boolean(true);
      for (size_t axis = 0; axis < x.rank(); ++axis) {
        if (before[axis].is(0) && after[axis].is(0)) continue;
        index[axis] = index[axis] - before[axis];
        if (mode == "constant") {
          inside = inside & within(index[axis], x.shape()[axis]);
          continue;
        }
        // Negative pads cut first, and what is left is repeated.
        const Size cut = max(-before[axis], 0);
        const Size left = x.shape()[axis] - cut + min(after[axis], 0);
        if (left > 0) {
          index[axis] = cut + padding_source(mode, index[axis] - cut, left);
        } else if (ir::product(shape) > 0) {
          fail("axis ", axis, " has no elements to repeat");
        }
      }
      const auto value = call.optional_input(2);
      const Expr filler = value ? value->only() : cast(fixed_value, x.type());
      return filler.is(0) ? when(inside, x.at(index)) : branch(inside, x.at(index), filler);
    });
  };
}

Lowering CenterCropPad(Attributes& attributes) {
  return [named = attributes.find<Ints>("axes")](Call& call) {
    const Value x = call.input(0);
    const std::vector<size_t> axes = distinct_axes(named, x.rank(), x.rank());
    expect_shape(call.input(1), {axes.size()}, "'shape'");
    const Shape extents = call.sizes(call.input(1));
    Shape shape = x.shape();
    for (size_t i = 0; i < axes.size(); ++i) shape[axes[i]] = extents[i];
    return map(like(x, shape), [&](Index index) {
      Expr inside = ir::boolean(true);
      for (const size_t axis : axes) {
        const Size excess = x.shape()[axis] - shape[axis];
        index[axis] += max(excess, 0) / 2 - max(-excess, 0) / 2;
        inside = inside & within(index[axis], x.shape()[axis]);
      }
      return when(inside, x.at(index));
    });
  };
}

Lowering Crop(Attributes& attributes) {
  const auto border = attributes.required<Ints>("border");  // Left, top, right, bottom.
  const Ints scale = attributes.ints("scale");              // Height, width.
  if (border.size() != 4 || std::ranges::min(border) < 0) decline("'border' must be four widths");
  if (!scale.empty() && scale.size() != 2) decline("'scale' must be a height and a width");
  return [=](Call& call) {
    Value y = call.input(0);
    expect_rank(y, 4, 4, "the input");
    for (size_t i = 0; i < 2; ++i) {
      const Size room = y.shape()[2 + i] - border[1 - i];
      const Size length = scale.empty() ? room - border[3 - i] : scale[i];
      if (length < 0 || length > room) fail("the crop does not fit the image");
      y = narrow(y, 2 + i, border[1 - i], length);
    }
    return y;
  };
}

Lowering Trilu(Attributes& attributes) {
  return [upper = attributes.flag("upper", true)](Call& call) {
    const Value x = call.input(0);
    expect_rank(x, 2, SIZE_MAX, "the input");
    const auto given = call.optional_input(1);
    const Expr last_kept = given ? given->only() : Expr(0);
    return map(like(x), [&](const Index& index) {
      const Expr diagonal = value_of(index.back() - index[x.rank() - 2]);
      return select(upper ? diagonal >= last_kept : diagonal <= last_kept, x.at(index), 0);
    });
  };
}

}  // namespace

std::vector<Operator> slicing_operators() {
  return {
      {"CenterCropPad", Since(18), 2, kAnyType, CenterCropPad},
      {"Concat", Since(4), kVariadic, kAnyType, Concat},
      {"Crop", Since(1), 1, kReals, Crop},
      {"Pad", Since(2), 4, kAnyStored, Pad},
      {"Slice", Since(1), 5, kAnyType, Slice},
      {"Split", Since(2), 2, kAnyType, Split},
      {"Trilu", Since(14), 2, kAnyType, Trilu},
  };
}

}  // namespace ortvk::ops
