// The operations on integers and bool that GLSL lacks or leaves undefined for some operands.

bool op_min(bool a, bool b) { return a && b; }
bool op_max(bool a, bool b) { return a || b; }
bool op_less(bool a, bool b) { return !a && b; }
bool op_less_equal(bool a, bool b) { return !a || b; }

// x, of which no compiler knows the origin. NVIDIA's drops the negation of an operand when it joins two min or max.
#define OPAQUE(T, x) ((x) ^ T(gl_NumWorkGroups.z - 1u))
#define ANY_INTEGER(T, U, bits)                                                \
  T op_min(T a, T b) { return min(OPAQUE(T, a), OPAQUE(T, b)); }               \
  T op_max(T a, T b) { return max(OPAQUE(T, a), OPAQUE(T, b)); }               \
  T op_shift_left(T a, T b) { return U(b) < U(bits) ? a << uint(b) : T(0); }   \
  T op_shift_right(T a, T b) { return U(b) < U(bits) ? a >> uint(b) : T(0); }

#define UNSIGNED_INTEGER(U)                                                    \
  U op_abs(U x) { return x; }                                                  \
  U op_divide(U a, U b) { return b == U(0) ? U(0) : a / b; }                   \
  U op_remainder(U a, U b) { return b == U(0) ? U(0) : a % b; }                \
  U op_pow(U base, U exponent) {                                               \
    U power = U(1);                                                            \
    for (; exponent != U(0); exponent >>= 1, base *= base) {                   \
      if ((exponent & U(1)) != U(0)) power *= base;                            \
    }                                                                          \
    return power;                                                              \
  }

#define SIGNED_INTEGER(T, U)                                                   \
  T op_abs(T x) { return x < T(0) ? -x : x; }                                  \
  T op_divide(T a, T b) {                                                      \
    const T magnitude = T(op_divide(U(op_abs(a)), U(op_abs(b))));              \
    return (a < T(0)) != (b < T(0)) ? -magnitude : magnitude;                  \
  }                                                                            \
  T op_remainder(T a, T b) {                                                   \
    const T magnitude = T(op_remainder(U(op_abs(a)), U(op_abs(b))));           \
    return a < T(0) ? -magnitude : magnitude;                                  \
  }                                                                            \
  T op_pow(T base, T exponent) {                                               \
    return exponent < T(0) && op_abs(base) != T(1) ? T(0) : T(op_pow(U(base), U(exponent))); \
  }

ANY_INTEGER(int, uint, 32)
ANY_INTEGER(uint, uint, 32)
ANY_INTEGER(int64_t, uint64_t, 64)
ANY_INTEGER(uint64_t, uint64_t, 64)
UNSIGNED_INTEGER(uint)
UNSIGNED_INTEGER(uint64_t)
SIGNED_INTEGER(int, uint)
SIGNED_INTEGER(int64_t, uint64_t)
