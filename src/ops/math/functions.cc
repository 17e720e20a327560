#include "ops/math/functions.h"

#include <limits>
#include <numbers>

#include "ops/attributes.h"

namespace ortvk::ops {

using ir::DType;
using ir::Expr;

Expr logistic(const Expr& x) { return reciprocal(1 + exp(-x)); }

Expr soft_plus(const Expr& x) { return maximum(x, 0) + log1p(exp(-abs(x))); }

Expr gelu_by_erf(const Expr& x) { return 0.5 * x * (1 + erf(x * (1 / std::numbers::sqrt2))); }

Expr gelu_by_tanh(const Expr& x) {
  // (1 + tanh(y)) / 2 is logistic(2y).
  constexpr double kScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * logistic(kScale * (x + 0.044715 * x * x * x));
}

Expr not_a_number(DType type) { return cast(Expr(std::numeric_limits<double>::quiet_NaN()), type); }

DType widest_integer(DType type) { return is_signed_integer(type) ? DType::kI64 : DType::kU64; }

Expr add_truncating(const Expr& whole, const Expr& real) {
  const DType wide = whole.type() == DType::kU64 ? DType::kU64 : DType::kI64;
  const Expr rounded_down = cast(whole, wide) + cast(cast(floor(real), DType::kI64), wide);
  return cast(rounded_down + cast((rounded_down < 0) & (floor(real) < real), wide), whole.type());
}

namespace {

struct Definition {
  const char* name;
  float first;  ///< The parameters' defaults.
  float second;
  Expr (*function)(const Expr& x, float first, float second);
};

Expr elu(const Expr& x, float alpha) { return select(x > 0, x, alpha * expm1(x)); }

constexpr float kInfinity = std::numeric_limits<float>::infinity();

constexpr Definition kDefinitions[] = {
    {"", 0, 0, [](const Expr& x, float, float) { return x; }},
    {"Clip", -kInfinity, kInfinity, [](const Expr& x, float low, float high) { return clamp(x, low, high); }},
    {"Elu", 1, 0, [](const Expr& x, float alpha, float) { return elu(x, alpha); }},
    {"HardSigmoid", 0.2F, 0.5F, [](const Expr& x, float alpha, float beta) { return clamp(alpha * x + beta, 0, 1); }},
    {"HardSwish", 0, 0, [](const Expr& x, float, float) { return x * clamp(x * (1.0 / 6) + 0.5, 0, 1); }},
    {"LeakyRelu", 0.01F, 0, [](const Expr& x, float alpha, float) { return select(x < 0, alpha * x, x); }},
    {"ParametricSoftplus", 1, 1, [](const Expr& x, float alpha, float beta) { return alpha * soft_plus(beta * x); }},
    {"Relu", 0, 0, [](const Expr& x, float, float) { return select(x < 0, 0, x); }},
    {"ScaledTanh", 1, 1, [](const Expr& x, float alpha, float beta) { return alpha * tanh(beta * x); }},
    {"Selu", 1.67326319F, 1.05070102F, [](const Expr& x, float alpha, float gamma) { return gamma * elu(x, alpha); }},
    {"Sigmoid", 0, 0, [](const Expr& x, float, float) { return logistic(x); }},
    {"Softplus", 0, 0, [](const Expr& x, float, float) { return soft_plus(x); }},
    {"Softsign", 0, 0, [](const Expr& x, float, float) { return x / (1 + abs(x)); }},
    {"Tanh", 0, 0, [](const Expr& x, float, float) { return tanh(x); }},
    {"ThresholdedRelu", 1, 0, [](const Expr& x, float alpha, float) { return select(x > alpha, x, 0); }},
};

}  // namespace

Activation fused_activation(const std::string& name, std::optional<float> first, std::optional<float> second) {
  for (const Definition& known : kDefinitions) {
    if (name != known.name) continue;
    return [=](const Expr& x) { return known.function(x, first.value_or(known.first), second.value_or(known.second)); };
  }
  decline("the activation '", name, "' is not supported");
}

}  // namespace ortvk::ops
