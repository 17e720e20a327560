// 64-bit integers and addresses. Without them in the device they are pairs of words, the low one first: signed ones an
// ivec2 and unsigned ones a uvec2. GLSL's bitwise operators, its equality and its conversions to a word are right for
// those too, and all else goes through what is defined here.
#if HAS_INT64

#define WORDS_64(low, high) packUint2x32(uvec2(low, high))
#define WORDS_OF(x) unpackUint2x32(uint64_t(x))
#define WIDENED(T, x) T(x)
#define FLOAT_OF_64(x) float(x)
#define ADVANCED(address, count, bytes) (address + uint64_t(uint(count)) * uint(bytes))

#define WIDE_INTEGER(T)                                \
  T op_add(T a, T b) { return a + b; }                 \
  T op_subtract(T a, T b) { return a - b; }            \
  T op_multiply(T a, T b) { return a * b; }            \
  bool op_less(T a, T b) { return a < b; }             \
  bool op_less_equal(T a, T b) { return a <= b; }      \
  T shifted_left(T x, uint bits) { return x << bits; } \
  T shifted_right(T x, uint bits) { return x >> bits; }
WIDE_INTEGER(int64_t)
WIDE_INTEGER(uint64_t)

#else

#define int64_t ivec2
#define uint64_t uvec2
#define WORDS_64(low, high) uvec2(low, high)
#define WORDS_OF(x) uvec2(x)
#define WIDENED(T, x) T(pair_of(x))
#define FLOAT_OF_64(x) float_of(x)
#define ADVANCED(address, count, bytes) op_add(address, full_product(uint(count), uint(bytes)))

uvec2 full_product(uint a, uint b) {
  uvec2 product;
  umulExtended(a, b, product.y, product.x);
  return product;
}

#define WIDE_INTEGER(T, Word)                                                                               \
  T op_add(T a, T b) { return a + b + T(0, uint(a.x + b.x) < uint(a.x)); }                                  \
  T op_subtract(T a, T b) { return a - b - T(0, uint(a.x) < uint(b.x)); }                                   \
  T op_multiply(T a, T b) { return T(full_product(uint(a.x), uint(b.x))) + T(0, a.x * b.y + a.y * b.x); }   \
  bool op_less(T a, T b) { return a.y == b.y ? uint(a.x) < uint(b.x) : a.y < b.y; }                         \
  bool op_less_equal(T a, T b) { return !op_less(b, a); }                                                   \
  T shifted_left(T x, uint bits) {                                                                          \
    const uint n = bits & 31u;                                                                              \
    return bits < 32u ? T(x.x << n, x.y << n | Word(uint(x.x) >> 1 >> (31u - n))) : T(0, x.x << n);         \
  }                                                                                                         \
  T shifted_right(T x, uint bits) {                                                                         \
    const uint n = bits & 31u;                                                                              \
    return bits < 32u ? T(Word(uint(x.x) >> n) | x.y << 1 << (31u - n), x.y >> n) : T(x.y >> n, x.y >> 31 >> 1); \
  }
WIDE_INTEGER(ivec2, int)
WIDE_INTEGER(uvec2, uint)

uvec2 pair_of(bool x) { return uvec2(x, 0); }
uvec2 pair_of(int x) { return uvec2(x, x >> 31); }
uvec2 pair_of(uint x) { return uvec2(x, 0); }
uvec2 pair_of(float x) {
  precise const float high = trunc(abs(x) * (1.0 / 4294967296.0));
  precise const float low = abs(x) - high * 4294967296.0;
  return x < 0.0 ? op_subtract(uvec2(0), uvec2(low, high)) : uvec2(low, high);
}

// The bits below the top 32 only break ties, so one bit stands for them all, and there is one rounding.
float float_of(uvec2 x) {
  const uint dropped = uint(findMSB(x.y) + 1);
  const uvec2 top = shifted_right(x, dropped);
  return ldexp(float(top.x | uint(shifted_left(top, dropped) != x)), int(dropped));
}
float float_of(ivec2 x) { return x.y < 0 ? -float_of(uvec2(op_subtract(ivec2(0), x))) : float_of(uvec2(x)); }

// The quotient and the remainder.
uvec4 long_division(uvec2 a, uvec2 b) {
  if ((a.y | b.y) == 0u) return uvec4(a.x / b.x, 0, a.x % b.x, 0);
  const int highest_of_b = b.y != 0u ? findMSB(b.y) + 32 : findMSB(b.x);
  uvec2 whole = uvec2(0);
  for (int bit = findMSB(a.y) + 32 - highest_of_b; bit >= 0; --bit) {
    const uvec2 multiple = shifted_left(b, uint(bit));
    const bool fits = op_less_equal(multiple, a);
    whole = shifted_left(whole, 1u) | pair_of(fits);
    if (fits) a = op_subtract(a, multiple);
  }
  return uvec4(whole, a);
}

#endif
