// The operations on integers and bool that GLSL lacks or leaves undefined for some operands.

bool op_min(bool a, bool b) { return a && b; }
bool op_max(bool a, bool b) { return a || b; }
bool op_less(bool a, bool b) { return !a && b; }
bool op_less_equal(bool a, bool b) { return !a || b; }

// x, of which no compiler knows the origin. NVIDIA's drops the negation of an operand when it joins two min or max.
#define OPAQUE(T, x) ((x) ^ T(gl_NumWorkGroups.z - 1u))

// What follows is written once for words and for int64.glsl's types, so words get its functions too.
#define WORD(T)                                                                \
  T op_add(T a, T b) { return a + b; }                                         \
  T op_multiply(T a, T b) { return a * b; }                                    \
  bool op_less(T a, T b) { return a < b; }                                     \
  T shifted_left(T x, uint bits) { return x << bits; }                         \
  T shifted_right(T x, uint bits) { return x >> bits; }
WORD(int)
WORD(uint)

#define NATIVE_INTEGER(T, U)                                                   \
  T op_min(T a, T b) { return min(OPAQUE(T, a), OPAQUE(T, b)); }               \
  T op_max(T a, T b) { return max(OPAQUE(T, a), OPAQUE(T, b)); }               \
  U op_min(U a, U b) { return min(OPAQUE(U, a), OPAQUE(U, b)); }               \
  U op_max(U a, U b) { return max(OPAQUE(U, a), OPAQUE(U, b)); }               \
  T negated(T x) { return -x; }                                                \
  U op_divide(U a, U b) { return b == U(0) ? U(0) : a / b; }                   \
  U op_remainder(U a, U b) { return b == U(0) ? U(0) : a % b; }
NATIVE_INTEGER(int, uint)
#if HAS_INT64
NATIVE_INTEGER(int64_t, uint64_t)
#else
#define EXTREMES(T)                                                            \
  T op_min(T a, T b) { return op_less(a, b) ? a : b; }                         \
  T op_max(T a, T b) { return op_less(a, b) ? b : a; }
EXTREMES(int64_t)
EXTREMES(uint64_t)
int64_t negated(int64_t x) { return op_subtract(int64_t(0), x); }
uint64_t op_divide(uint64_t a, uint64_t b) { return b == uint64_t(0) ? b : long_division(a, b).xy; }
uint64_t op_remainder(uint64_t a, uint64_t b) { return b == uint64_t(0) ? b : long_division(a, b).zw; }
#endif

#define SHIFTS(T, U, bits)                                                                          \
  T op_shift_left(T a, T b) { return op_less(U(b), bits) ? shifted_left(a, uint(b)) : T(0); }       \
  T op_shift_right(T a, T b) { return op_less(U(b), bits) ? shifted_right(a, uint(b)) : T(0); }

#define INTEGERS(T, U, one, bits)                                                                   \
  SHIFTS(T, U, bits)                                                                                \
  SHIFTS(U, U, bits)                                                                                \
  U op_abs(U x) { return x; }                                                                       \
  U op_pow(U base, U exponent) {                                                                    \
    U power = one;                                                                                  \
    for (; exponent != U(0); exponent = shifted_right(exponent, 1u), base = op_multiply(base, base)) { \
      if ((exponent & one) != U(0)) power = op_multiply(power, base);                               \
    }                                                                                               \
    return power;                                                                                   \
  }                                                                                                 \
  T op_abs(T x) { return op_less(x, T(0)) ? negated(x) : x; }                                       \
  T op_divide(T a, T b) {                                                                           \
    const T magnitude = T(op_divide(U(op_abs(a)), U(op_abs(b))));                                   \
    return op_less(a, T(0)) != op_less(b, T(0)) ? negated(magnitude) : magnitude;                   \
  }                                                                                                 \
  T op_remainder(T a, T b) {                                                                        \
    const T magnitude = T(op_remainder(U(op_abs(a)), U(op_abs(b))));                                \
    return op_less(a, T(0)) ? negated(magnitude) : magnitude;                                       \
  }                                                                                                 \
  T op_pow(T base, T exponent) {                                                                    \
    return op_less(exponent, T(0)) && op_abs(base) != T(one) ? T(0) : T(op_pow(U(base), U(exponent))); \
  }
INTEGERS(int, uint, 1u, 32u)
INTEGERS(int64_t, uint64_t, WORDS_64(1u, 0u), WORDS_64(64u, 0u))
