// Normalisations and softmax. They are spelled as reductions and maps, which the passes join.

#include "ops/operator.h"
#include "ops/statistics.h"

namespace ortvk::ops {
namespace {

Lowering Softmax(Attributes& attributes) {
  // Before opset 13 the axis is the first of a row.
  const bool one_axis = attributes.version() >= 13;
  return [one_axis, axis = attributes.get("axis", one_axis ? -1 : 1)](Call& call) {
    const Value x = call.input(0);
    const size_t first = normalize_axis(axis, x.rank());
    return softmax(x, axis_range(x.rank(), first, one_axis ? first + 1 : x.rank()));
  };
}

Lowering LayerNormalization(Attributes& attributes) {
  attributes.ignore("stash_type");  // The statistics are never less than float32.
  const size_t last_output = attributes.has_output(2) ? 2 : (attributes.has_output(1) ? 1 : 0);
  return [axis = attributes.get("axis", -1), epsilon = attributes.get("epsilon", 1e-5F),
          stash = attributes.output_type(last_output)](Call& call) {
    const Value x = call.input(0);
    const Moments moments(x, axis_range(x.rank(), normalize_axis(axis, x.rank()), x.rank()), epsilon);
    const Value y = map(like(x), [&](const Index& index) {
      const Expr scaled = moments.standardized(index) * call.input(1).broadcast_at(index, x.shape());
      const auto bias = call.optional_input(2);
      return bias ? scaled + bias->broadcast_at(index, x.shape()) : scaled;
    });
    return Outputs{y, cast(moments.mean, stash), cast(moments.inverse_deviation, stash)};
  };
}

Lowering BatchNormalization(Attributes& attributes) {
  if (attributes.flag("training_mode") || attributes.has_output(1)) decline("training is not supported");
  if (!attributes.flag("spatial", true)) decline("statistics for each element are not supported");
  attributes.ignore("momentum");  // It concerns only training.
  return [epsilon = attributes.get("epsilon", 1e-5F)](Call& call) {
    const Value x = call.input(0);
    const Size channels = x.rank() > 1 ? x.extent(1) : 1;
    const DType type = arithmetic_type(x.type());
    const auto of_channel = [&](size_t input, const Size& channel) {
      expect_shape(call.input(input), {channels}, "each of the scale, bias, mean and variance");
      return cast(call.input(input).at({channel}), type);
    };
    // One factor a channel, which is worked out once if the statistics are constant.
    const Value factor = map({call.graph(), type, {channels}},
                             [&](const Index& c) { return of_channel(1, c[0]) / sqrt(of_channel(4, c[0]) + epsilon); });
    return map(like(x), [&](const Index& index) {
      const Size channel = x.rank() > 1 ? index[1] : 0;
      return (x.at(index) - of_channel(3, channel)) * factor.at({channel}) + of_channel(2, channel);
    });
  };
}

}  // namespace

std::vector<Operator> norms_operators() {
  return {
      {"BatchNormalization", Since(7), 5, kReals, BatchNormalization},
      {"LayerNormalization", Since(1), 3, kReals, LayerNormalization},
      {"Softmax", Since(1), 1, kReals, Softmax},
  };
}

}  // namespace ortvk::ops
