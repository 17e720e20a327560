// The short depthwise convolution of recurrent language models, which carries its last inputs from run to run.

#include "ops/math/functions.h"
#include "ops/operator.h"

namespace ortvk::ops {
namespace {

constexpr int64_t kMostTaps = 64;

Lowering CausalConvWithState(Attributes& attributes) {
  const bool channels_last = attributes.flag("channels_last");
  const int64_t dilation = attributes.get("dilation", 1);
  const bool activates = attributes.one_of("activation", {"none", "silu", "swish"}) != "none";
  if (dilation < 1 || dilation > ir::kMaxElements) decline("the dilation must be positive");
  for (const auto& [name, usual] : {std::pair{"ndim", 1},
                                    {"state_window", 0},
                                    {"state_update_capacity", 0},
                                    {"state_channels_last", -1},
                                    {"state_length", 0},
                                    {"input_channel_offset", 0},
                                    {"input_channels", 0}}) {
    if (attributes.get(name, usual) != usual) decline("only ", name, " = ", usual, " is supported");
  }
  if (attributes.has_output(2)) decline("state updates are not supported");
  return [=](Call& call) {
    const Value given = call.input(0);
    const Value weight = call.input(1);
    const auto bias = call.optional_input(2);
    const auto past = call.optional_input(3);
    expect_rank(given, 3, channels_last ? SIZE_MAX : 3, "the input");
    const size_t axis = channels_last ? 1 : 2;
    const Size length = given.shape()[axis];
    const Size channels = channels_last ? ir::product(part(given.shape(), 2)) : given.extent(1);
    const int64_t taps = weight.extent(-1).fix();
    if (taps < 1 || taps > kMostTaps) fail("the kernel has ", taps, " taps, and must have 1 to ", kMostTaps);
    const int64_t reach = (taps - 1) * dilation;
    const Shape state_shape = with(given.shape(), axis, reach);
    expect_shape(weight, {channels, 1, taps}, "the weight");
    if (bias) expect_shape(*bias, {channels}, "the bias");
    if (past) expect_shape(*past, state_shape, "past_state");

    // The past, followed by the input.
    const auto joined = [&](const Index& i, const Size& place) {
      const Expr before = past && reach > 0 ? past->at(with(i, axis, place)) : cast(0, DType::kF32);
      return branch(below(place, reach), before, given.at(with(i, axis, place - reach)));
    };
    const Value y = map(like(given), [&](const Index& i) {
      const Size channel = channels_last ? ir::flatten(part(i, 2), part(given.shape(), 2)) : i[1];
      Expr sum = bias ? bias->at({channel}) : cast(0, DType::kF32);
      for (int64_t tap = 0; tap < taps; ++tap)
        sum = sum + weight.at({channel, 0, tap}) * joined(i, i[axis] + (tap * dilation));
      return activates ? sum * logistic(sum) : sum;
    });
    return Outputs{y, map(like(given, state_shape), [&](const Index& i) { return joined(i, i[axis] + length); })};
  };
}

}  // namespace

std::vector<Operator> causal_convolution_operators() {
  return {
      {"CausalConvWithState", Since(27), 4, kFloats, CausalConvWithState},
      {"CausalConvWithState", Since(1), 4, kFloats, CausalConvWithState, ir::Role::kOther, kMicrosoft},
  };
}

}  // namespace ortvk::ops
