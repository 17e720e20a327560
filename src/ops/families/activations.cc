// Activation functions.
#include <limits>
#include <numbers>

#include "ops/operator.h"

namespace ortvk::ops {
namespace {

Expr sigmoid(const Expr& x) { return reciprocal(1 + exp(-x)); }

Lowering Relu(Attributes& /*attributes*/) {
  return unary([](const Expr& x) { return select(x < 0, 0, x); });
}

Lowering LeakyRelu(Attributes& attributes) {
  const float alpha = attributes.get("alpha", 0.01F);
  return unary([=](const Expr& x) { return select(x < 0, alpha * x, x); });
}

Lowering Sigmoid(Attributes& /*attributes*/) { return unary(sigmoid); }

Lowering Gelu(Attributes& attributes) {
  if (attributes.one_of("approximate", {"none", "tanh"}) == "none") {
    return unary([](const Expr& x) { return 0.5 * x * (1 + erf(x * (1 / std::numbers::sqrt2))); });
  }
  // (1 + tanh(y)) / 2 is sigmoid(2y).
  constexpr double kScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return unary([](const Expr& x) { return x * sigmoid(kScale * (x + 0.044715 * x * x * x)); });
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
      {"Clip", Since(6), 3, kNumbers, Clip},
      {"Gelu", Since(20), 1, kFloats, Gelu},
      {"LeakyRelu", Since(6), 1, kReals, LeakyRelu, ir::Role::kRectifier},
      {"Relu", Since(6), 1, kNumbers, Relu, ir::Role::kRectifier},
      {"Sigmoid", Since(6), 1, kReals, Sigmoid},
  };
}

}  // namespace ortvk::ops
