// Convolutions.

#include "ops/math/functions.h"
#include "ops/math/interpolation.h"
#include "ops/math/linear_algebra.h"
#include "ops/operator.h"

namespace ortvk::ops {
namespace {

Lowering Conv(Attributes& attributes) {
  return [window = WindowAttributes(attributes), groups = attributes.get("group", 1)](Call& call) {
    return convolve(call.input(0), call.input(1), call.optional_input(2), window, groups);
  };
}

Lowering NhwcConv(Attributes& attributes) {
  return [window = WindowAttributes(attributes), groups = attributes.get("group", 1)](Call& call) {
    const auto channels_first = [&](const Value& x) {
      expect_rank(x, 3, SIZE_MAX, "each of the input and the weight");
      return move_axis(x, x.rank() - 1, 1);
    };
    const Value y =
        convolve(channels_first(call.input(0)), channels_first(call.input(1)), call.optional_input(2), window, groups);
    return move_axis(y, 1, y.rank() - 1);
  };
}

Lowering FusedConv(Attributes& attributes) {
  const auto given = attributes.find<std::vector<float>>("activation_params").value_or(std::vector<float>());
  const auto parameter = [&](size_t i) { return i < given.size() ? std::optional(given[i]) : std::nullopt; };
  const std::string name = attributes.find<std::string>("activation").value_or("");
  return [convolution = Conv(attributes), activate = fused_activation(name, parameter(0), parameter(1))](Call& call) {
    const Value y = convolution(call).front();
    const auto residual = call.optional_input(3);
    if (residual) expect_shape(*residual, y.shape(), "Z");
    return map(like(y), [&](const Index& i) { return activate(residual ? y.at(i) + residual->at(i) : y.at(i)); });
  };
}

/// What each displaced tap sees, as [N, positions..., taps..., offset group, channel].
Value displaced_patches(const Value& x, const Window& window, const Value& offsets, const std::optional<Value>& mask,
                        int64_t groups) {
  const size_t space = window.input.size();
  const Size taps = ir::product(window.kernel);
  if (groups < 1 || x.extent(1) % groups != 0) fail("the channels do not form ", groups, " offset groups");
  expect_shape(offsets, ir::joined(Shape{x.extent(0), taps * groups * space}, window.output), "the offset");
  if (mask) expect_shape(*mask, ir::joined(Shape{x.extent(0), taps * groups}, window.output), "the mask");
  const Size channels = x.extent(1) / groups;
  const Shape shape =
      ir::joined(ir::joined(Shape{x.extent(0)}, window.output), ir::joined(window.kernel, Shape{groups, channels}));
  const auto place_of = [&](const Index& i) { return part(i, 1, space + 1); };
  const auto tap_of = [&](const Index& i) { return part(i, space + 1, 2 * space + 1); };
  const auto slot_of = [&](const Index& i) { return i[2 * space + 1] * taps + ir::flatten(tap_of(i), window.kernel); };
  const Filter filter = Filter::linear();

  return sum_taps(
      like(x, shape), Shape(space, filter.taps()),
      [&](const Index& i, const Index& corner) {
        const Index regular = window.source(place_of(i), tap_of(i));
        Index source{i[0], i[2 * space + 1] * channels + i.back()};
        Expr weight = 1;
        for (size_t axis = 0; axis < space; ++axis) {
          const Position shift(offsets.at(ir::joined(Index{i[0], slot_of(i) * space + axis}, place_of(i))));
          source.push_back(regular[axis] + filter.source(shift, corner[axis]));
          weight = weight * filter.weight(shift, corner[axis]);
        }
        return weight * element_or_zero(x, source);
      },
      [&](const Index& i, const Expr& sum) {
        return mask ? sum * mask->at(ir::joined(Index{i[0], slot_of(i)}, place_of(i))) : sum;
      });
}

Lowering DeformConv(Attributes& attributes) {
  return [geometry = WindowAttributes(attributes), groups = attributes.get("group", 1),
          offset_groups = attributes.get("offset_group", 1)](Call& call) {
    const Value x = call.input(0);
    const Value weights = call.input(1);
    const auto bias = call.optional_input(3);
    check_filters(x, weights, bias, groups);
    const Window window = geometry.slide_over(part(x.shape(), 2), part(weights.shape(), 2));
    const Size places = ir::product(window.output);
    const Size taps = ir::product(window.kernel);
    const Size& channels = weights.extent(1);
    const Size group_outputs = weights.extent(0) / groups;
    const Value patches = reshape(displaced_patches(x, window, call.input(2), call.optional_input(4), offset_groups),
                                  {x.extent(0), places, taps, groups, channels});
    const Value filters = reshape(weights, {groups, group_outputs, channels, taps});
    const Value y = product(
        like(x, {x.extent(0), places, groups, group_outputs}), {taps, channels},
        [&](const Index& i, const Index& k) { return patches.at({i[0], i[1], k[0], i[2], k[1]}); },
        [&](const Index& i, const Index& k) { return filters.at({i[2], i[3], k[1], k[0]}); },
        [&](const Index& i, const Expr& sum) { return bias ? sum + bias->at({i[2] * group_outputs + i[3]}) : sum; });
    const Shape shape = ir::joined(ir::joined(Shape{x.extent(0)}, window.output), Shape{weights.extent(0)});
    return move_axis(reshape(y, shape), x.rank() - 1, 1);
  };
}

}  // namespace

std::vector<Operator> convolution_operators() {
  return {
      {"Conv", Since(1), 3, kReals, Conv, ir::Role::kLinear},
      {"DeformConv", Since(19), 5, kReals, DeformConv},
      {"FusedConv", Since(1), 4, kReals, FusedConv, ir::Role::kOther, kMicrosoft},
      {"NhwcConv", Since(1), 3, kReals, NhwcConv, ir::Role::kLinear, kMicrosoft},
  };
}

}  // namespace ortvk::ops
