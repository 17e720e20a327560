// The circular and hyperbolic functions and their inverses, in forms that neither cancel nor overflow early.
#include <numbers>

#include "ops/math/functions.h"
#include "ops/operator.h"

namespace ortvk::ops {
namespace {

/// Beyond this, x * x + 1 is x * x even in float64.
constexpr double kLarge = 1e9;

/// An odd function's value at `x`, given that at its magnitude.
Expr odd(const Expr& x, const Expr& at_magnitude) { return select(x < 0, -at_magnitude, at_magnitude); }

/// exp(x) / 2, which is finite a little further than exp(x) is.
Expr half_exp(const Expr& x) {
  const Expr shifted = x > 64;
  return exp(select(shifted, x - 1, x)) * select(shifted, cast(Expr(std::numbers::e / 2), x.type()), 0.5);
}

/// log(1 + small), or log(2x) where x is so large that computing `small` may overflow.
Expr area(const Expr& x, const Expr& small) { return select(x > kLarge, log(x) + std::numbers::ln2, log1p(small)); }

Expr tangent(const Expr& x) { return sin(x) / cos(x); }

Expr arcsine(const Expr& x) { return select(abs(x) <= 1, atan(x / sqrt((1 - x) * (1 + x))), not_a_number(x.type())); }

Expr arccosine(const Expr& x) { return select(abs(x) <= 1, 2 * atan(sqrt((1 - x) / (1 + x))), not_a_number(x.type())); }

Expr hyperbolic_sine(const Expr& x) {
  const Expr grown = expm1(abs(x));
  const Expr half = half_exp(abs(x));
  return odd(x, select(abs(x) < 1, 0.5 * (grown + grown * reciprocal(grown + 1)), half - 0.25 * reciprocal(half)));
}

Expr hyperbolic_cosine(const Expr& x) {
  const Expr half = half_exp(abs(x));
  return half + 0.25 * reciprocal(half);
}

Expr area_sine(const Expr& x) { return odd(x, area(abs(x), abs(x) + x * x / (1 + sqrt(1 + x * x)))); }

Expr area_cosine(const Expr& x) {
  return select(x >= 1, area(x, x - 1 + sqrt((x - 1) * (x + 1))), not_a_number(x.type()));
}

Expr area_tangent(const Expr& x) { return odd(x, 0.5 * log1p(2 * abs(x) / (1 - abs(x)))); }

template <Expr (*kFunction)(const Expr&)>
Lowering Apply(Attributes& /*attributes*/) {
  return unary(kFunction);
}

}  // namespace

std::vector<Operator> trigonometry_operators() {
  return {
      {"Acos", Since(7), 1, kReals, Apply<arccosine>}, {"Acosh", Since(9), 1, kReals, Apply<area_cosine>},
      {"Asin", Since(7), 1, kReals, Apply<arcsine>},   {"Asinh", Since(9), 1, kReals, Apply<area_sine>},
      {"Atan", Since(7), 1, kReals, Apply<ir::atan>},  {"Atanh", Since(9), 1, kReals, Apply<area_tangent>},
      {"Cos", Since(7), 1, kReals, Apply<ir::cos>},    {"Cosh", Since(9), 1, kReals, Apply<hyperbolic_cosine>},
      {"Sin", Since(7), 1, kReals, Apply<ir::sin>},    {"Sinh", Since(9), 1, kReals, Apply<hyperbolic_sine>},
      {"Tan", Since(7), 1, kReals, Apply<tangent>},    {"Tanh", Since(6), 1, kReals, Apply<ir::tanh>},
  };
}

}  // namespace ortvk::ops
