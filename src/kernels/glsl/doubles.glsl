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

const double kHalfPi = 1.57079632679489661923lf;

// The series of erf(x) * exp(x * x), whose terms all have one sign. Beyond 6 the result rounds to 1.
double op_erf(double x) {
  if (!(abs(x) < 6.0lf)) return isnan(x) ? x : sign(x);
  const double square = x * x;
  double term = x;
  double sum = x;
  for (double odd = 3.0lf; abs(term) > abs(sum) * 1e-17lf; odd += 2.0lf) {
    term *= 2.0lf * square / odd;
    sum += term;
  }
  return clamp(1.12837916709551257390lf * op_exp(-square) * sum, -1.0lf, 1.0lf);
}

// What is left of an angle of at least pi / 4 after its `nearest` whole number of quarter turns. The significand is
// multiplied, in 32-bit limbs, by the 192 bits of 2 / pi that matter at its exponent.
double reduced_angle(double angle, out uint nearest) {
  const uint kTwoOverPi[39] = {
      0x00000000u, 0x00000000u, 0xA2F9836Eu, 0x4E441529u, 0xFC2757D1u, 0xF534DDC0u, 0xDB629599u, 0x3C439041u,
      0xFE5163ABu, 0xDEBBC561u, 0xB7246E3Au, 0x424DD2E0u, 0x06492EEAu, 0x09D1921Cu, 0xFE1DEB1Cu, 0xB129A73Eu,
      0xE88235F5u, 0x2EBB4484u, 0xE99C7026u, 0xB45F7E41u, 0x3991D639u, 0x835339F4u, 0x9C845F8Bu, 0xBDF9283Bu,
      0x1FF897FFu, 0xDE05980Fu, 0xEF2F118Bu, 0x5A0A6D1Fu, 0x6D367ECFu, 0x27CB09B7u, 0x4F463F66u, 0x9E5FEA2Du,
      0x7527BAC7u, 0xEBE5F17Bu, 0x3D0739F7u, 0x8A5292EAu, 0x6BFB5FB1u, 0x1F8D5D08u, 0x56033046u};
  const uvec2 words = unpackDouble2x32(angle);
  const uint first_bit = (words.y >> 20) - 1013u;
  const uint64_t low = words.x;
  const uint64_t high = words.y & 0xFFFFFu | 0x100000u;
  uint64_t carry = 0ul;
  uint turns[6];
  UNROLL(i, 6) {
    const uint word = first_bit / 32u + uint(5 - i);
    const uint64_t limb = packUint2x32(uvec2(kTwoOverPi[word + 1u], kTwoOverPi[word])) << first_bit % 32u >> 32;
    const uint64_t sum = limb * low + uint(carry);
    turns[i] = uint(sum);
    carry = (carry >> 32) + (sum >> 32) + limb * high;
  }
  nearest = turns[5] + (1u << 29) >> 30;
  precise double fraction = double(bitfieldExtract(int(turns[5]), 0, 30));
  UNROLL(i, 4) fraction = fraction * 4294967296.0lf + double(turns[4 - i]);
  return fraction * (kHalfPi * power_of_two(-158));
}

// The sine of x + quarter_turns * pi / 2.
double turned_sine(double x, uint quarter_turns) {
  if (isnan(x) || isinf(x)) return double(NOT_A_NUMBER);
  uint nearest = 0u;
  double angle = abs(x);
  if (angle > kHalfPi / 2.0lf) angle = reduced_angle(angle, nearest);
  quarter_turns += x < 0.0lf ? -nearest : nearest;
  angle = x < 0.0lf ? -angle : angle;
  double sine = 1.0lf;
  double cosine = 1.0lf;
  UNROLL(i, 9) {
    const int n = 18 - 2 * i;
    sine = 1.0lf - angle * angle * (1.0lf / double(n * (n + 1))) * sine;
    cosine = 1.0lf - angle * angle * (1.0lf / double(n * (n - 1))) * cosine;
  }
  const double value = (quarter_turns & 1u) == 0u ? angle * sine : cosine;
  return (quarter_turns & 2u) == 0u ? value : -value;
}

double op_sin(double x) { return turned_sine(x, 0u); }
double op_cos(double x) { return turned_sine(x, 1u); }

// The argument is brought within tan(pi / 8) of zero, for the Taylor series.
double op_atan(double x) {
  const double a = abs(x);
  const double offset = a > 2.41421356lf ? kHalfPi : (a > 0.41421356lf ? kHalfPi / 2.0lf : 0.0lf);
  const double s = a > 2.41421356lf ? -1.0lf / a : (a > 0.41421356lf ? (a - 1.0lf) / (a + 1.0lf) : a);
  double series = 0.0lf;
  UNROLL(i, 20) series = 1.0lf / double(39 - 2 * i) - s * s * series;
  return x < 0.0lf ? -(offset + s * series) : offset + s * series;
}
