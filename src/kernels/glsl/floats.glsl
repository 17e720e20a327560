// The operations on floats, made to hold over the whole range where Vulkan promises less.

#define INFINITY uintBitsToFloat(0x7F800000u)
#define NOT_A_NUMBER uintBitsToFloat(0x7FC00000u)

float with_sign_of(float magnitude, float x) {
  return uintBitsToFloat(floatBitsToUint(magnitude) | floatBitsToUint(x) & 0x80000000u);
}

// x with the lower half of its significand cleared.
float upper_half(float x) { return uintBitsToFloat(floatBitsToUint(x) & 0xFFFFF000u); }
#if USES_FLOAT64
double upper_half(double x) { return packDouble2x32(unpackDouble2x32(x) & uvec2(0xF8000000u, ~0u)); }
#endif

// `precise` keeps a driver from fusing or reordering. It spreads to all that its function computes before, so it must
// not stand in the function that holds a sum.
#define ANY_FLOAT(T)                                                                      \
  T op_add(T a, T b) { precise const T result = a + b; return result; }                   \
  T op_subtract(T a, T b) { precise const T result = a - b; return result; }              \
  T op_multiply(T a, T b) { precise const T result = a * b; return result; }              \
  /* c - a * b, where the two nearly cancel. Products of halves are exact even if fma rounds twice. */ \
  T residual(T c, T a, T b) {                                                             \
    precise const T fused = fma(-a, b, c);                                                \
    if (FUSES_MULTIPLY_ADD != 0) return fused;                                            \
    precise const T a1 = upper_half(a), a2 = a - a1, b1 = upper_half(b), b2 = b - b1;     \
    precise const T rest = fma(-a2, b2, fma(-a2, b1, fma(-a1, b2, fma(-a1, b1, c))));     \
    return rest;                                                                          \
  }                                                                                       \
  T op_abs(T x) { return abs(x); }                                                        \
  T op_floor(T x) { return floor(x); }                                                    \
  T op_ceil(T x) { return ceil(x); }                                                      \
  T op_round_even(T x) { return roundEven(x); }                                           \
  T op_trunc(T x) { return trunc(x); }                                                    \
  bool op_is_nan(T x) { return isnan(x); }                                                \
  bool op_is_inf(T x) { return isinf(x); }                                                \
  T op_min(T a, T b) { return a < b || isnan(a) ? a : b; }                                \
  T op_max(T a, T b) { return a > b || isnan(a) ? a : b; }                                \
  T op_reciprocal(T x) { precise const T result = T(1) / x; return result; }              \
  T op_rsqrt(T x) { return inversesqrt(x); }                                              \
  /* Division and square roots may be a few units off. One Newton step makes whole results exact. */ \
  T op_divide(T a, T b) {                                                                 \
    /* Vulkan leaves a divisor of 0 undefined, and Mesa drops a division by a constant one. */\
    precise const T unbounded = a * T(with_sign_of(INFINITY, float(b)));                  \
    if (b == T(0)) return unbounded;                                                      \
    /* A GPU multiplies by the reciprocal, which for the largest divisors is too small to exist. */ \
    const T shrink = abs(b) > T(8e37) ? T(0.25) : T(1);                                   \
    a *= shrink;                                                                          \
    b *= shrink;                                                                          \
    precise const T rough = a / b;                                                        \
    precise const T correction = residual(a, rough, b) / b;                               \
    return abs(correction) < abs(rough) ? op_add(rough, correction) : rough;              \
  }                                                                                       \
  T op_sqrt(T x) {                                                                        \
    precise const T rough = sqrt(x);                                                      \
    precise const T correction = residual(x, rough, rough) / (rough + rough);             \
    return abs(correction) < rough ? op_add(rough, correction) : rough;                   \
  }                                                                                       \
  /* Long division by doubling, in which every subtraction is exact. */                   \
  T op_remainder(T a, T b) {                                                              \
    if (isnan(a) || isinf(a) || isnan(b) || b == T(0)) return T(NOT_A_NUMBER);            \
    precise T rest = abs(a);                                                              \
    T multiple = abs(b);                                                                  \
    /* Counted, since a subnormal that a device flushes to zero would never grow. */      \
    for (int i = 0; i < 2100 && multiple <= rest * T(0.5); ++i) multiple *= T(2);         \
    for (; multiple >= abs(b) && !isinf(b); multiple *= T(0.5)) {                         \
      if (rest >= multiple) rest -= multiple;                                             \
    }                                                                                     \
    return a < T(0) ? -rest : rest;                                                       \
  }

ANY_FLOAT(float)
#if USES_FLOAT64
ANY_FLOAT(double)
#endif

float op_exp(float x) { return exp(x); }

float op_expm1(float x) {
  const float series = x + x * x * (1.0 / 2 + x * (1.0 / 6 + x * (1.0 / 24 + x * (1.0 / 120 + x * (1.0 / 720)))));
  return abs(x) < 0.25 ? series : exp(x) - 1.0;
}

// log(1 + x) as twice the series of atanh(x / (2 + x)), for |x| up to about a half.
float log1p_near_zero(float x) {
  const float s = x / (2.0 + x);
  const float t = s * s;
  return 2.0 * s * (1.0 + t * (1.0 / 3 + t * (1.0 / 5 + t * (1.0 / 7 + t * (1.0 / 9 + t * (1.0 / 11))))));
}

// Near 1 the built-in logarithm is only bounded in absolute error. A driver may cancel it against an exponential that
// has overflowed.
float op_log(float x) {
  if (!(x > 0.0)) return x == 0.0 ? -INFINITY : NOT_A_NUMBER;
  if (isinf(x)) return x;
  return x > 0.6 && x < 1.6 ? log1p_near_zero(x - 1.0) : log(x);
}

float op_log1p(float x) { return x > -0.4 && x < 0.6 ? log1p_near_zero(x) : op_log(1.0 + x); }

// Small whole exponents multiply, and small quarters take roots first, so that whole powers stay whole.
#define POWER(T)                                                                          \
  T op_pow(T base, T exponent) {                                                          \
    if (base > T(0) && abs(exponent) < T(16) && fract(exponent * T(4)) == T(0)) {         \
      for (; exponent != trunc(exponent); exponent *= T(2)) base = op_sqrt(base);         \
    }                                                                                     \
    const bool whole = exponent == trunc(exponent);                                       \
    if (whole && abs(exponent) <= T(128)) {                                               \
      T power = T(1);                                                                     \
      for (int rest = int(abs(exponent)); rest != 0; rest >>= 1, base *= base) {          \
        if ((rest & 1) != 0) power *= base;                                               \
      }                                                                                   \
      return exponent < T(0) ? op_divide(T(1), power) : power;                            \
    }                                                                                     \
    if (base == T(1) || (base == T(-1) && isinf(exponent))) return T(1);                  \
    if (base < T(0) && !whole && !isinf(base)) return T(NOT_A_NUMBER);                    \
    const T magnitude = op_exp(exponent * op_log(abs(base)));                             \
    return base < T(0) && whole && fract(exponent * T(0.5)) == T(0.5) ? -magnitude : magnitude; \
  }
POWER(float)

float op_tanh(float x) {
  const float grown = op_expm1(2.0 * min(abs(x), 10.0));
  return isnan(x) ? x : with_sign_of(abs(x) > 9.0 ? 1.0 : grown / (grown + 2.0), x);
}

// 1 + tanh(x), as in a spelled-out Gelu. The sum hides the relative error of a small tanh.
float one_plus_tanh(float x) {
  const float shrunk = exp(-2.0 * abs(x));
  return op_add(1.0, with_sign_of(abs(op_subtract(1.0, 2.0 * shrunk / (1.0 + shrunk))), x));
}

// Abramowitz and Stegun's formula 7.1.26, and near zero, where that loses relative accuracy, the Taylor series.
float op_erf(float x) {
  const float square = x * x;
  const float t = 1.0 / (1.0 + 0.3275911 * abs(x));
  const float tail = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
  const float series = x * (1.128379167 + square * (-0.376126389 + square * (0.112837917 - square * 0.026866171)));
  return abs(x) < 0.25 ? series : with_sign_of(1.0 - tail * exp(-square), x);
}

// 1 + erf(x), as in Gelu, at half the cost. The polynomial is a minimax fit to log2(erfc) that falls without bound.
float one_plus_erf(float x) {
  const float z = abs(x);
  const float high = -0.00116782496 + z * (-0.00121614666 + z * (0.000350688761 - z * 3.249538e-05));
  const float tail = exp2(z * (-1.62790975 + z * (-0.918395945 + z * (-0.148597788 + z * (0.0285523175 + z * high)))));
  return op_add(1.0, with_sign_of(abs(op_subtract(1.0, tail)), x));
}

// The sine of x + quarter_turns * pi / 2. The angle is reduced in fixed point, by the 96 bits of 2 / pi that matter at
// its exponent, since the built-in functions hold only on [-pi, pi].
float turned_sine(float x, uint quarter_turns) {
  if (isnan(x) || isinf(x)) return NOT_A_NUMBER;
  float angle = abs(x);
  if (angle > 0.785398) {
    const uint kTwoOverPi[8] = {0x00000000u, 0xA2F9836Eu, 0x4E441529u, 0xFC2757D1u,
                                0xF534DDC0u, 0xDB629599u, 0x3C439041u, 0xFE5163ABu};
    const uint first_bit = (floatBitsToUint(angle) >> 23) - 120u;
    const uint word = first_bit / 32u;
    const uint shift = first_bit % 32u;
    const uint64_t window = shifted_left(WORDS_64(kTwoOverPi[word + 1u], kTwoOverPi[word]), shift) |
                            shifted_right(WORDS_64(kTwoOverPi[word + 2u], 0u), 32u - shift);
    const uint64_t beyond = shifted_right(shifted_left(WORDS_64(kTwoOverPi[word + 3u], kTwoOverPi[word + 2u]), shift), 32u);
    const uint64_t significand = WORDS_64(floatBitsToUint(angle) & 0x7FFFFFu | 0x800000u, 0u);
    const uint64_t turns = op_add(op_multiply(significand, window), shifted_right(op_multiply(significand, beyond), 32u));
    const uint nearest = WORDS_OF(turns).y + (1u << 29) >> 30;
    angle = FLOAT_OF_64(int64_t(shifted_left(turns, 2u))) * (1.57079632679 / 18446744073709551616.0);
    quarter_turns += x < 0.0 ? -nearest : nearest;
  }
  angle = x < 0.0 ? -angle : angle;
  const float t = angle * angle;
  const float sine = angle + angle * t * (-1.0 / 6 + t * (1.0 / 120 + t * (-1.0 / 5040 + t * (1.0 / 362880))));
  const float cosine = 1.0 + t * (-0.5 + t * (1.0 / 24 + t * (-1.0 / 720 + t * (1.0 / 40320 - t / 3628800))));
  const float value = (quarter_turns & 1u) == 0u ? sine : cosine;
  return (quarter_turns & 2u) == 0u ? value : -value;
}

float op_sin(float x) { return turned_sine(x, 0u); }
float op_cos(float x) { return turned_sine(x, 1u); }

// The argument is brought within tan(pi / 8) of zero, where the Taylor series is short.
float op_atan(float x) {
  const float a = abs(x);
  const float offset = a > 2.41421356 ? 1.57079633 : (a > 0.41421356 ? 0.78539816 : 0.0);
  const float s = a > 2.41421356 ? -1.0 / a : (a > 0.41421356 ? (a - 1.0) / (a + 1.0) : a);
  float series = 0.0;
  UNROLL(i, 8) series = 1.0 / float(15 - 2 * i) - s * s * series;
  return with_sign_of(offset + s * series, x);
}
