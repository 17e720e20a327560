// Normalisations and softmax. They are spelled as reductions and maps, which the passes join.

#include "ir/graph.h"
#include "ops/math/functions.h"
#include "ops/math/statistics.h"
#include "ops/operator.h"

namespace ortvk::ops {
namespace {

Axes axes_from(const Value& x, int64_t axis) { return axis_range(x.rank(), normalize_axis(axis, x.rank()), x.rank()); }

template <Value (*kFunction)(const Value&, const Axes&)>
Lowering Softmax(Attributes& attributes) {
  // Before opset 13 the axis is the first of a row.
  const bool one_axis = attributes.version() >= 13;
  return [one_axis, axis = attributes.get("axis", one_axis ? -1 : 1)](Call& call) {
    const Value x = call.input(0);
    const size_t first = normalize_axis(axis, x.rank());
    return kFunction(x, axis_range(x.rank(), first, one_axis ? first + 1 : x.rank()));
  };
}

/// Scales `unit` by input 1 and adds input 2. Their type is the result's, and may differ from the input's.
Value scale_and_shift(Call& call, const Element& unit) {
  const Shape shape = call.input(0).shape();
  const Value scale = call.input(1);
  const auto bias = call.optional_input(2);
  return map(like(scale, shape), [&](const Index& index) {
    const Expr scaled = cast(unit(index), arithmetic_type(scale.type())) * scale.broadcast_at(index, shape);
    return bias ? scaled + bias->broadcast_at(index, shape) : scaled;
  });
}

/// The type of the optional outputs of statistics.
DType stash_type(Attributes& attributes) {
  attributes.ignore("stash_type");  // The statistics are computed in at least float32, and in the input's type.
  return attributes.output_type(attributes.has_output(2) ? 2 : (attributes.has_output(1) ? 1 : 0));
}

Lowering LayerNormalization(Attributes& attributes) {
  return [axis = attributes.get("axis", -1), epsilon = attributes.get("epsilon", 1e-5F),
          stash = stash_type(attributes)](Call& call) {
    const Moments moments(call.input(0), axes_from(call.input(0), axis), epsilon);
    const Value y = scale_and_shift(call, [&](const Index& index) { return moments.standardized(index); });
    return Outputs{y, cast(moments.mean, stash), cast(moments.inverse_deviation, stash)};
  };
}

Lowering RMSNormalization(Attributes& attributes) {
  return [axis = attributes.get("axis", -1), epsilon = attributes.get("epsilon", 1e-5F),
          stash = stash_type(attributes)](Call& call) {
    const Value x = call.input(0);
    const Value power = mean_of(widened(x), axes_from(x, axis), [&](const Index& i) { return pow(x.at(i), 2); });
    const Value factor = map(like(power), [&](const Index& i) { return 1 / sqrt(power.at(i) + epsilon); });
    return Outputs{scale_and_shift(call, [&](const Index& i) { return x.at(i) * factor.at(i); }), cast(factor, stash)};
  };
}

Lowering BatchNormalization(Attributes& attributes) {
  // Before opset 14 a node trains if it has the outputs for that.
  bool training = attributes.flag("training_mode");
  for (size_t i = 1; i < attributes.output_count(); ++i) {
    if (attributes.has_output(i) && !training && attributes.version() >= 14) decline("only training gives statistics");
    training |= attributes.has_output(i);
  }
  return [training, epsilon = attributes.get("epsilon", 1e-5F), momentum = attributes.get("momentum", 0.9F),
          spatial = attributes.flag("spatial", true)](Call& call) {
    expect_rank(call.input(0), 1, SIZE_MAX, "the input");
    const Value x = call.input(0).rank() > 1 ? call.input(0) : reshape(call.input(0), {call.input(0).extent(0), 1});
    const size_t last = spatial ? 2 : x.rank();
    const Result features{call.graph(), arithmetic_type(x.type()), part(x.shape(), 1, last)};
    const auto given = [&](size_t input) {
      expect_shape(call.input(input), features.shape, "each of the scale, bias, mean and variance");
      return cast(call.input(input), features.type);
    };
    Axes others = axis_range(x.rank(), 1, last);
    others.flip();
    const Moments batch(x, others, epsilon);
    const Value mean = training ? reshape(batch.mean, features.shape) : given(3);
    const Value variance = training ? reshape(batch.variance, features.shape) : given(4);
    // One factor a channel, which is worked out once if the statistics are constant.
    const Value factor = map(features, [&](const Index& c) { return given(1).at(c) / sqrt(variance.at(c) + epsilon); });
    const Value y = map(like(x), [&](const Index& index) {
      const Index c = part(index, 1, last);
      return (x.at(index) - mean.at(c)) * factor.at(c) + given(2).at(c);
    });
    const auto running = [&](size_t input, const Value& current) {
      const Value sum = map(
          features, [&](const Index& c) { return given(input).at(c) * momentum + current.at(c) * (1.0 - momentum); });
      return cast(sum, call.input(input).type());
    };
    // The "saved variance" of early opsets is the inverse deviation on every provider.
    return Outputs{reshape(y, call.input(0).shape()), running(3, mean), running(4, variance), cast(mean, x.type()),
                   cast(reshape(batch.inverse_deviation, features.shape), x.type())};
  };
}

/// Normalises each group of channels of [N, C, ...]. Inputs 1 and 2 scale and shift each channel, or each group.
Value normalize_groups(Call& call, const Value& x, const Size& groups, const Size& group_size, float epsilon,
                       bool by_group = false) {
  const Shape count{by_group ? groups : groups * group_size};
  expect_shape(call.input(1), count, "the scale");
  expect_shape(call.input(2), count, "the bias");
  const Value split = reshape(x, ir::joined(Shape{x.extent(0), groups, group_size}, part(x.shape(), 2)));
  const Moments moments(split, axes_from(split, 2), epsilon);
  const Value y = map(like(split), [&](const Index& index) {
    const auto parameter = [&](size_t input) {
      return cast(call.input(input).at({by_group ? index[1] : index[1] * group_size + index[2]}), moments.mean.type());
    };
    return moments.standardized(index) * parameter(1) + parameter(2);
  });
  return reshape(y, x.shape());
}

Size group_size(const Value& x, int64_t groups) {
  expect_rank(x, 2, SIZE_MAX, "the input");
  if (groups < 1 || x.extent(1) % groups != 0) fail(Shape{x.extent(1)}, " channels do not form ", groups, " groups");
  return x.extent(1).fix() / groups;
}

/// The images of [N, C, ...], if `x` is their Reshape to [N, groups, rest], with which PyTorch exports a group norm.
std::optional<Value> grouped_images(const Value& x) {
  const ir::Node& node = x.graph()[x.id()];
  if (x.rank() != 3 || !node.is<ir::Map>() || node.result.op() != ir::Op::kLoad) return std::nullopt;
  const Value images(x.graph(), node.result->id);
  if (images.rank() < 3 || images.type() != x.type() || !same(images.extent(0), x.extent(0))) return std::nullopt;
  const bool is_reshape =
      same(images.count(), x.count()) &&
      same(node.result, images.at(ir::reindex(ir::axes_over(x.shape()), x.shape(), images.shape())));
  const Size& groups = x.extent(1);
  const bool has_groups = groups.is_constant() && groups > 0 && is_multiple(images.extent(1), groups);
  return is_reshape && has_groups ? std::optional(images) : std::nullopt;
}

Lowering InstanceNormalization(Attributes& attributes) {
  return [epsilon = attributes.get("epsilon", 1e-5F)](Call& call) {
    const Value x = call.input(0);
    expect_rank(x, 3, SIZE_MAX, "the input");
    // With channels and positions in one axis, the passes could not follow a convolution's order in memory.
    const Value images = grouped_images(x).value_or(x);
    const Size size = images.id() == x.id() ? 1 : images.extent(1) / x.extent(1);
    return reshape(normalize_groups(call, images, x.extent(1), size, epsilon, true), x.shape());
  };
}

Lowering GroupNormalization(Attributes& attributes) {
  attributes.ignore("stash_type");  // The statistics are never less than float32.
  return [groups = attributes.required<int64_t>("num_groups"), epsilon = attributes.get("epsilon", 1e-5F),
          by_group = attributes.version() < 21](Call& call) {
    return normalize_groups(call, call.input(0), groups, group_size(call.input(0), groups), epsilon, by_group);
  };
}

/// Adds SkipGroupNorm's skip and bias to `x`, whose channels have moved from the axis `channel` to axis 1.
Value plus_skip(Call& call, const Value& x, size_t channel) {
  const auto given = call.optional_input(3);
  if (!given) return x;
  const Shape flat = part(x.shape(), 0, 2);
  if (given->rank() == 2) expect_shape(*given, flat, "'skip'");
  if (given->rank() != 2) expect_rank(*given, x.rank(), x.rank(), "'skip'");
  const Value skip =
      given->rank() == 2 ? reshape(*given, ir::joined(flat, Shape(x.rank() - 2, 1))) : move_axis(*given, channel, 1);
  const auto bias = call.optional_input(4);
  if (bias) expect_shape(*bias, {x.extent(1)}, "'bias'");
  return map(like(x), [&](const Index& i) {
    const Expr sum = x.at(i) + skip.broadcast_at(i, x.shape());
    return bias ? sum + bias->at({i[1]}) : sum;
  });
}

/// Also SkipGroupNorm.
Lowering GroupNorm(Attributes& attributes) {
  const int64_t activation = attributes.required<int64_t>("activation");
  if (activation != 0 && activation != 1) decline("the activation must be 0 for none or 1 for SiLU");
  return [activation, groups = attributes.required<int64_t>("groups"), epsilon = attributes.get("epsilon", 1e-5F),
          channels_last = attributes.flag("channels_last", true)](Call& call) {
    expect_rank(call.input(0), 2, SIZE_MAX, "the input");
    const size_t channel = channels_last ? call.input(0).rank() - 1 : 1;
    const Value x = plus_skip(call, move_axis(call.input(0), channel, 1), channel);
    Value y = move_axis(normalize_groups(call, x, groups, group_size(x, groups), epsilon), 1, channel);
    if (activation == 1) y = map(like(y), [&](const Index& i) { return y.at(i) * logistic(y.at(i)); });
    return Outputs{y, move_axis(x, 1, channel)};
  };
}

Lowering LpNormalization(Attributes& attributes) {
  const int64_t p = attributes.get("p", 2);
  if (p != 1 && p != 2) decline("'p' must be 1 or 2");
  return [p, axis = attributes.get("axis", -1)](Call& call) {
    const Value x = call.input(0);
    const size_t along = normalize_axis(axis, x.rank());
    const Value norm = reduce_axes(
        widened(x), axis_range(x.rank(), along, along + 1), Reduction::kSum,
        [&](const Index& i) { return pow(abs(x.at(i)), p); },
        [&](const Index&, const Expr& sum) { return p == 1 ? sum : sqrt(sum); });
    return map(like(x), [&](const Index& i) { return select(equal(norm.at(i), 0), 0, x.at(i) / norm.at(i)); });
  };
}

Lowering MeanVarianceNormalization(Attributes& attributes) {
  constexpr double kEpsilon = 1e-9;
  const Ints usual = attributes.flag("across_channels") ? Ints{0, 1, 2, 3} : Ints{0, 2, 3};
  return [listed = attributes.find<Ints>("axes").value_or(usual),
          scales = attributes.flag("normalize_variance", true)](Call& call) {
    const Value x = call.input(0);
    Axes axes(x.rank(), listed.empty());
    for (const int64_t axis : listed) axes[normalize_axis(axis, x.rank())] = true;
    const Moments moments(x, axes, 0);
    return map(like(x), [&](const Index& i) {
      const Expr centred = x.at(i) - moments.mean.at(i);
      return scales ? centred / (sqrt(moments.variance.at(i)) + kEpsilon) : centred;
    });
  };
}

Lowering LRN(Attributes& attributes) {
  const auto size = attributes.required<int64_t>("size");
  if (size < 1 || size > ir::kMaxElements) decline("'size' is out of range");
  return [size, alpha = attributes.get("alpha", 1e-4F), beta = attributes.get("beta", 0.75F),
          bias = attributes.get("bias", 1.0F)](Call& call) {
    const Value x = call.input(0);
    expect_rank(x, 2, SIZE_MAX, "the input");
    return reduce(
        like(x), Reduction::kSum, {size},
        [&](const Index& i, const Index& tap) {
          const Size channel = i[1] + tap[0] - (size - 1) / 2;
          return pow(when(within(channel, x.extent(1)), x.at(with(i, 1, channel))), 2);
        },
        [&](const Index& i, const Expr& sum) { return x.at(i) * pow(bias + sum * alpha / size, -beta); });
  };
}

}  // namespace

std::vector<Operator> norms_operators() {
  return {
      {"BatchNormalization", Since(7), 5, kReals, BatchNormalization},
      {"GroupNorm", Since(1), 3, kReals, GroupNorm, ir::Role::kOther, kMicrosoft},
      {"GroupNormalization", Since(18), 3, kReals, GroupNormalization},
      {"InstanceNormalization", Since(6), 3, kReals, InstanceNormalization},
      {"LRN", Since(1), 1, kReals, LRN},
      {"LayerNormalization", Since(1), 3, kReals, LayerNormalization},
      {"LogSoftmax", Since(1), 1, kReals, Softmax<log_softmax>},
      {"LpNormalization", Since(1), 1, kReals, LpNormalization},
      {"MeanVarianceNormalization", Since(1), 1, kReals, MeanVarianceNormalization},
      {"RMSNormalization", Since(23), 2, kReals, RMSNormalization},
      {"SimplifiedLayerNormalization", Since(1), 2, kReals, RMSNormalization},
      {"SkipGroupNorm", Since(1), 5, kFloats, GroupNorm, ir::Role::kOther, kMicrosoft},
      {"Softmax", Since(1), 1, kReals, Softmax<softmax>},
  };
}

}  // namespace ortvk::ops
