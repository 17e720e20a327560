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

// While a thread has several sums, it hands half of them to its partner and takes the partner's other half. Then each
// round of shuffles is half as long as the one before.
void share_sums(float sums[kStatistic + 1]) {
  int first = 0;
#if SUBGROUP_SIZE
  [[unroll]] for (int span = 1; span < kShuffled; span *= 2) {
    const bool is_upper = (thread_index() & span) != 0;
    const int kept = kStatistic / span / 2;
    EACH(i, kStatistic / 2) {
      if (i >= kept) continue;
      const float handed = is_upper ? sums[i] : sums[kept + i];
      sums[i] = (is_upper ? sums[kept + i] : sums[i]) + subgroupShuffleXor(handed, span);
    }
    first += is_upper ? kept : 0;
    if (kept == 0) sums[0] += subgroupShuffleXor(sums[0], span);
    if (HAS_STATISTIC != 0) sums[kStatistic] += subgroupShuffleXor(sums[kStatistic], span);
  }
#endif
  const int share = quotient(thread_index(), kShuffled);
  const int place = modulo(thread_index(), kShuffled);
  if (place < kStatistic) { EACH(i, max(kStatistic / kShuffled, 1)) shares[share][first + i] = sums[i]; }
  if (HAS_STATISTIC != 0 && place == 0) shares[share][kStatistic] = sums[kStatistic];
}
