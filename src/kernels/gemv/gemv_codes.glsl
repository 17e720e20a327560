// What the GEMV shaders without matrices share: a team's place, its weights' codes, and the way in which it adds up its sums.
#include "prelude.glsl"
#include "gemv_operands.glsl"

#if SUBGROUP_SIZE
const int kShuffled = min(LANES, SUBGROUP_SIZE);
#else
const int kShuffled = 1;
#endif
const int kTeams = THREADS / LANES;
const int kShares = LANES / kShuffled;
const int kStatistic = OWN_ROWS * OWN_COLUMNS * WEIGHTS;

shared float shares[kTeams * kShares][kStatistic + 1];

// An integer code is not converted but masked into the mantissa of a power of two, which one instruction does. With
// LATE_OFFSETS, that offset is taken from the chunk's sum and not from each code, which costs five of its 24 bits.
float offset_of(int term) { return CODE_BITS < 8 && term % 2 == 1 ? float(256 >> min(CODE_BITS, 8)) : 256.0; }

float offset_code(uvec4 raw, int term) {
#if CODE_BITS == 32
  return uintBitsToFloat(raw[term]);
#elif CODE_BITS == 16
  return decode_float16(raw, term);
#else
  // Two narrow codes share a shift.
  const int second = CODE_BITS < 8 ? term % 2 : 0;
  const int bit = (term - second) * CODE_BITS;
  const int shift = 15 - bit % 32;
  const uint placed = shift > 0 ? raw[bit / 32] << shift : raw[bit / 32] >> -shift;
  const uint mask = ((1u << CODE_BITS) - 1u) << (15 + second * CODE_BITS);
  const float code = uintBitsToFloat(placed & mask | floatBitsToUint(offset_of(term)));
  return LATE_OFFSETS != 0 ? code : code - offset_of(term);
#endif
}

void share_sums(float sums[kStatistic + 1]) {
  UNROLL(i, kStatistic + HAS_STATISTIC) {
    float sum = sums[i];
#if SUBGROUP_SIZE
    [[unroll]] for (int span = 1; span < kShuffled; span *= 2) sum += subgroupShuffleXor(sum, span);
#endif
    if (modulo(thread_index(), kShuffled) == 0) shares[quotient(thread_index(), kShuffled)][i] = sum;
  }
}
