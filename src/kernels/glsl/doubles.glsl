// The transcendental functions in float64, which GLSL lacks.

// ln 2 in two parts. The first has few enough bits that its multiples are exact.
const double kLn2High = 6.93147180369123816490e-01lf;
const double kLn2Low = 1.90821492927058770002e-10lf;

double power_of_two(int exponent) { return packDouble2x32(uvec2(0u, uint(exponent + 1023) << 20)); }

// exp(x) - 1 by its Taylor series, for |x| up to about 0.35.
double expm1_near_zero(double x) {
  double series = 0.0lf;
  UNROLL(i, 14) series = x * (1.0lf / double(14 - i)) * (1.0lf + series);
  return series;
}

double op_exp(double x) {
  if (isnan(x)) return x;
  x = clamp(x, -750.0lf, 750.0lf);
  const double doublings = roundEven(x * 1.44269504088896338700lf);
  precise const double rest = x - doublings * kLn2High - doublings * kLn2Low;
  const int half_of_them = int(doublings) / 2;
  precise const double result =
      (1.0lf + expm1_near_zero(rest)) * power_of_two(half_of_them) * power_of_two(int(doublings) - half_of_them);
  return result;
}

double op_expm1(double x) { return abs(x) < 0.35lf ? expm1_near_zero(x) : op_exp(x) - 1.0lf; }

// log(1 + x) as twice the series of atanh(x / (2 + x)), for x from -0.3 to 0.42.
double log1p_near_zero(double x) {
  const double s = x / (2.0lf + x);
  double series = 0.0lf;
  UNROLL(i, 12) series = 1.0lf / double(23 - 2 * i) + s * s * series;
  return 2.0lf * s * series;
}

double op_log(double x) {
  if (!(x > 0.0lf)) return double(x == 0.0lf ? -INFINITY : NOT_A_NUMBER);
  if (isinf(x)) return x;
  const int lift = x < 1e-300lf ? 128 : 0;
  const uvec2 words = unpackDouble2x32(x * power_of_two(lift));
  // The exponent that brings x between the square roots of a half and of two.
  const int exponent = int(words.y - 0x3FE6A09Eu) >> 20;
  const double fraction = packDouble2x32(uvec2(words.x, words.y - uint(exponent << 20)));
  const double doublings = double(exponent - lift);
  return doublings * kLn2High + (log1p_near_zero(fraction - 1.0lf) + doublings * kLn2Low);
}

double op_log1p(double x) { return x > -0.29lf && x < 0.41lf ? log1p_near_zero(x) : op_log(1.0lf + x); }

double op_tanh(double x) {
  const double grown = op_expm1(2.0lf * min(abs(x), 20.0lf));
  return isnan(x) ? x : sign(x) * (grown / (grown + 2.0lf));
}

POWER(double)
