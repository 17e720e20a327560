// Activation functions.
#include <limits>

#include "ops/math/functions.h"
#include "ops/operator.h"

namespace ortvk::ops {
namespace {

Lowering Relu(Attributes& /*attributes*/) {
  return unary([](const Expr& x) { return select(x < 0, 0, x); });
}

Lowering LeakyRelu(Attributes& attributes) {
  const float alpha = attributes.get("alpha", 0.01F);
  return unary([=](const Expr& x) { return select(x < 0, alpha * x, x); });
}

Lowering PRelu(Attributes& /*attributes*/) {
  return binary([](const Expr& x, const Expr& slope) { return select(x < 0, slope * x, x); });
}

Lowering ThresholdedRelu(Attributes& attributes) {
  const float alpha = attributes.get("alpha", 1.0F);
  return unary([=](const Expr& x) { return select(x > alpha, x, 0); });
}

Lowering Elu(Attributes& attributes) {
  const float alpha = attributes.get("alpha", 1.0F);
  return unary([=](const Expr& x) { return select(x > 0, x, alpha * expm1(x)); });
}

Lowering Celu(Attributes& attributes) {
  const float alpha = attributes.get("alpha", 1.0F);
  return unary([=](const Expr& x) { return select(x > 0, x, alpha * expm1(x / alpha)); });
}

Lowering Selu(Attributes& attributes) {
  const float alpha = attributes.get("alpha", 1.67326319F);
  const float gamma = attributes.get("gamma", 1.05070102F);
  return unary([=](const Expr& x) { return gamma * select(x > 0, x, alpha * expm1(x)); });
}

Lowering Shrink(Attributes& attributes) {
  const float bias = attributes.get("bias", 0.0F);
  const float lambda = attributes.get("lambd", 0.5F);
  return unary([=](const Expr& x) {
    const bool real = is_float(x.type());
    const Expr measured = real ? x : cast(x, DType::kF32);
    const auto plus = [&](float step) { return real ? x + step : add_truncating(x, cast(Expr(step), DType::kF32)); };
    return select(measured < -lambda, plus(bias), select(measured > lambda, plus(-bias), 0));
  });
}

Lowering Sigmoid(Attributes& /*attributes*/) { return unary(logistic); }

Lowering HardSigmoid(Attributes& attributes) {
  const float alpha = attributes.get("alpha", 0.2F);
  const float beta = attributes.get("beta", 0.5F);
  return unary([=](const Expr& x) { return clamp(alpha * x + beta, 0, 1); });
}

Lowering HardSwish(Attributes& /*attributes*/) {
  return unary([](const Expr& x) { return x * clamp(x * (1.0 / 6) + 0.5, 0, 1); });
}

Lowering swish(float alpha) {
  return unary([=](const Expr& x) { return x * logistic(alpha * x); });
}

Lowering Swish(Attributes& attributes) { return swish(attributes.get("alpha", 1.0F)); }

Lowering QuickGelu(Attributes& attributes) { return swish(attributes.get("alpha", 1.702F)); }

Lowering SwiGLU(Attributes& attributes) {
  return [alpha = attributes.get("alpha", 1.0F)](Call& call) {
    const Value gate = call.input(0);
    const Value linear = call.input(1);
    expect_shape(linear, gate.shape(), "B");
    return map(like(gate), [&](const Index& i) { return gate.at(i) * logistic(alpha * gate.at(i)) * linear.at(i); });
  };
}

Lowering Softplus(Attributes& /*attributes*/) { return unary(soft_plus); }

Lowering Softsign(Attributes& /*attributes*/) {
  return unary([](const Expr& x) { return x / (1 + abs(x)); });
}

Lowering Mish(Attributes& /*attributes*/) {
  return unary([](const Expr& x) { return x * tanh(soft_plus(x)); });
}

/// alpha * function(beta * x).
template <Expr (*kFunction)(const Expr&)>
Lowering Scaled(Attributes& attributes) {
  const auto alpha = attributes.required<float>("alpha");
  const auto beta = attributes.required<float>("beta");
  return unary([=](const Expr& x) { return alpha * kFunction(beta * x); });
}

Lowering Affine(Attributes& attributes) {
  const float alpha = attributes.get("alpha", 1.0F);
  const float beta = attributes.get("beta", 0.0F);
  return unary([=](const Expr& x) { return alpha * x + beta; });
}

Lowering ImageScaler(Attributes& attributes) {
  std::vector<Expr> biases;
  for (const float bias : attributes.find<std::vector<float>>("bias").value_or(std::vector<float>())) {
    biases.push_back(cast(Expr(bias), arithmetic_type(attributes.input_type(0))));
  }
  return [biases, scale = attributes.get("scale", 1.0F)](Call& call) {
    const Value x = call.input(0);
    expect_rank(x, 4, 4, "the input");
    if (!biases.empty() && x.extent(1) != biases.size()) fail("'bias' must have one value for each channel");
    const Value bias = table({call.graph(), arithmetic_type(x.type()), {x.extent(1)}}, biases);
    return map(like(x), [&](const Index& index) { return scale * x.at(index) + bias.at({index[1]}); });
  };
}

Lowering Gelu(Attributes& attributes) {
  return unary(attributes.one_of("approximate", {"none", "tanh"}) == "none" ? gelu_by_erf : gelu_by_tanh);
}

/// An element of the first input plus the second, if there is one, which is a bias along the last axis.
Expr biased(Call& call, const Index& index) {
  const Value x = call.input(0);
  const std::optional<Value> bias = call.optional_input(1);
  if (!bias) return x.at(index);
  expect_shape(*bias, {x.extent(-1)}, "the bias");
  return x.at(index) + bias->at({index.back()});
}

template <Expr (*kFunction)(const Expr&)>
Lowering Biased(Attributes& /*attributes*/) {
  return [](Call& call) {
    return map(like(call.input(0)), [&](const Index& index) { return kFunction(biased(call, index)); });
  };
}

Lowering BiasSplitGelu(Attributes& /*attributes*/) {
  return [](Call& call) {
    const Value x = call.input(0);
    const size_t last = normalize_axis(-1, x.rank());
    if (x.extent(-1) % 2 != 0) fail("the last axis must have an even extent");
    const Size half = x.extent(-1) / 2;
    return map(like(x, with(x.shape(), last, half)), [&](const Index& index) {
      return biased(call, index) * gelu_by_erf(biased(call, with(index, last, index[last] + half)));
    });
  };
}

Lowering BiasAdd(Attributes& /*attributes*/) {
  return [](Call& call) {
    const Value skip = call.input(2);
    expect_shape(skip, call.input(0).shape(), "'skip'");
    return map(like(call.input(0)), [&](const Index& index) { return biased(call, index) + skip.at(index); });
  };
}

Lowering Clip(Attributes& attributes) {
  if (attributes.version() < 11) {
    const float low = attributes.get("min", std::numeric_limits<float>::lowest());
    const float high = attributes.get("max", std::numeric_limits<float>::max());
    return unary([=](const Expr& x) { return clamp(x, low, high); });
  }
  return [](Call& call) {
    const Value x = call.input(0);
    return map(like(x), [&](const Index& index) {
      Expr y = x.at(index);
      if (const auto low = call.optional_input(1)) y = select(y < low->only(), low->only(), y);
      if (const auto high = call.optional_input(2)) y = select(y > high->only(), high->only(), y);
      return y;
    });
  };
}

}  // namespace

std::vector<Operator> activations_operators() {
  return {
      {"Affine", Since(1), 1, kReals, Affine},
      {"Celu", Since(12), 1, kReals, Celu},
      {"Clip", Since(6), 3, kNumbers, Clip},
      {"Elu", Since(6), 1, kReals, Elu},
      {"Gelu", Since(20), 1, kReals, Gelu},
      {"HardSigmoid", Since(6), 1, kReals, HardSigmoid},
      {"HardSwish", Since(14), 1, kReals, HardSwish},
      {"ImageScaler", Since(1), 1, kReals, ImageScaler},
      {"LeakyRelu", Since(6), 1, kReals, LeakyRelu, ir::Role::kRectifier},
      {"Mish", Since(18), 1, kReals, Mish},
      {"PRelu", Since(7), 2, kNumbers, PRelu},
      {"ParametricSoftplus", Since(1), 1, kReals, Scaled<soft_plus>},
      {"Relu", Since(6), 1, kNumbers, Relu, ir::Role::kRectifier},
      {"ScaledTanh", Since(1), 1, kReals, Scaled<ir::tanh>},
      {"Selu", Since(6), 1, kReals, Selu},
      {"Shrink", Since(9), 1, kNumbers, Shrink},
      {"Sigmoid", Since(6), 1, kReals, Sigmoid},
      {"Softplus", Since(1), 1, kReals, Softplus},
      {"Softsign", Since(1), 1, kReals, Softsign},
      {"SwiGLU", Since(28), 2, kReals, SwiGLU},
      {"Swish", Since(24), 1, kReals, Swish},
      {"ThresholdedRelu", Since(1), 1, kReals, ThresholdedRelu},
      {"BiasAdd", Since(1), 3, kReals, BiasAdd, ir::Role::kOther, kMicrosoft},
      {"BiasGelu", Since(1), 2, kReals, Biased<gelu_by_erf>, ir::Role::kOther, kMicrosoft},
      {"BiasSplitGelu", Since(1), 2, kReals, BiasSplitGelu, ir::Role::kOther, kMicrosoft},
      {"FastGelu", Since(1), 2, kReals, Biased<gelu_by_tanh>, ir::Role::kOther, kMicrosoft},
      {"Gelu", Since(1), 1, kReals, Gelu, ir::Role::kOther, kMicrosoft},
      {"QuickGelu", Since(1), 1, kReals, QuickGelu, ir::Role::kOther, kMicrosoft},
  };
}

}  // namespace ortvk::ops
