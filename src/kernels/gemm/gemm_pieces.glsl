// Operands as PIECES values of bfloat16, which has float32's range. The pieces are cut from the operand, eight bits each,
// and so have its sign. Products of pieces that are less than its last piece are left out.

#if PIECES == 1
#define OPERAND uvec4
#define CUT(side, operand, pieces) pieces[0] = operand;
#else
#define OPERAND float[8]
#define CUT(side, operand, pieces) cut(pass, side, operand, pieces);

// A tile that has met one of two kinds of value goes over its sum again, with more care.
// - An infinity or a NaN must meet no piece that is zero where its value is not. In the pass kSpecials it becomes the
//   last piece, which meets only first ones, under a first piece of 1. The totals that are not finite then stay.
// - The later pieces of a value below 2^-50, or their products, may be subnormal where it and its own products are not.
//   Each side's tiny values get a pass in which they are scaled up, and kOthers takes the rest.
const int kUsual = 0, kSpecials = 1, kSideA = 2, kSideB = 4, kOthers = 8;
const uint kGreatestTiny = 127u - 51u;  // Of an exponent's bits.
const float kScale = 16777216.0;
const uint kUpper = 0xFFFF0000u;
const uint kExponentOnes = 0x00800080u;

shared int passes;
// For each side, a sign's bit is set once this thread has met a tiny value.
uvec2 tiny_bits = uvec2(0u);

uvec4 first_pieces(float x[8]) {
  uvec4 words;
  EACH(i, 4) words[i] = floatBitsToUint(x[2 * i]) >> 16 | floatBitsToUint(x[2 * i + 1]) & kUpper;
  return words;
}

bool is_finite(float x) { return !isinf(x) && !isnan(x); }

float in_pass(int pass, int side, float x) {
  const uint exponent = floatBitsToUint(x) >> 23 & 255u;
  const bool is_tiny = exponent != 0u && exponent <= kGreatestTiny;
  if (pass == kSpecials) return is_finite(x) ? x : with_sign_of(1.0, x);
  if (pass == side) return is_tiny ? x * kScale : 0.0;
  return !is_finite(x) || (is_tiny && pass != kSideA) ? 0.0 : x;
}

void cut(int pass, int side, float x[8], out uvec4 pieces[PIECES]) {
  float specials[8];
  EACH(i, 8) specials[i] = pass != kSpecials || is_finite(x[i]) ? 0.0 : (isnan(x[i]) ? NOT_A_NUMBER : x[i]);
  if (pass != kUsual) { EACH(i, 8) x[i] = in_pass(pass, side, x[i]); }
  EACH(p, PIECES) {
    pieces[p] = first_pieces(x);
    EACH(i, 8) x[i] = op_subtract(x[i], uintBitsToFloat(floatBitsToUint(x[i]) & kUpper));
  }
  pieces[PIECES - 1] |= first_pieces(specials);
  // An addition carries into the sign's place if the exponent is at least 1, or more than kGreatestTiny.
  const uvec4 exponents = pieces[0] & 255u * kExponentOnes;
  const uvec4 tiny = exponents + 255u * kExponentOnes & ~(exponents + (255u - kGreatestTiny) * kExponentOnes);
  if (pass == kUsual) tiny_bits[side / kSideB] |= tiny.x | tiny.y | tiny.z | tiny.w;
}

void ask_for_passes(bool all_finite) {
  const bvec2 is_tiny = notEqual(tiny_bits & 256u * kExponentOnes, uvec2(0u));
  const int own = (all_finite ? 0 : kSpecials) | (is_tiny.x ? kSideA | kOthers : 0) | (is_tiny.y ? kSideB | kOthers : 0);
  if (own != 0) atomicOr(passes, own);
  barrier();
}

float carried_into(int pass, float total) {
  if (pass == kSpecials) return 0.0;
  if (!is_finite(total) || (pass == kSideB && (passes & kSideA) != 0)) return total;
  return pass == kOthers ? total / kScale : 0.0;
}

#define EACH_TOTAL UNROLL(i, MATRICES_DOWN) UNROLL(j, MATRICES_ACROSS) UNROLL(e, sums[i][j].length())
#define BEGIN                          \
  const int pass = kUsual;             \
  if (thread_index() == 0) passes = 0; \
  barrier();
#define FOR_FURTHER_PASSES                            \
  bool all_finite = true;                             \
  EACH_TOTAL all_finite = abs(sums[i][j][e]) < INFINITY ? all_finite : false; \
  ask_for_passes(all_finite);                         \
  [[dont_unroll]] for (int pass = kSpecials; pass <= passes; pass *= 2) if ((passes & pass) != 0)
#define BEGIN_PASS EACH_TOTAL sums[i][j][e] = carried_into(pass, sums[i][j][e]);
#endif

// Runs over the pairs of pieces `p` and `q` that are multiplied, the least products first.
#define EACH_PAIR(statement) EACH(order, PIECES) EACH(p, PIECES - order) { const int q = PIECES - 1 - order - p; statement }
