#include "ops/math/functions.h"

#include <limits>
#include <numbers>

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

}  // namespace ortvk::ops
