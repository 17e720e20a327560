// What the GEMV shaders share: a team's place, its weights' codes, and the way in which it adds up its sums.
#include "prelude.glsl"

#if SUBGROUP_SIZE
const int kShuffled = min(LANES, SUBGROUP_SIZE);
#else
const int kShuffled = 1;
#endif
const int kTeams = THREADS / LANES;
const int kShares = LANES / kShuffled;
const int kBias = SIGNED_CODES << (CODE_BITS - 1);
const int kStatistic = OWN_ROWS * OWN_COLUMNS * WEIGHTS;

shared float shares[kTeams * kShares][kStatistic + 1];

int row;
ivec2 starts = ivec2(0);

// Where the row's own matrix of each weight starts, in loads, if it has one.
void find_starts() {
  @starts@
}

void load_row(int chunk, out float a[WIDTH], inout float statistic) {
  @row@
}

// The scale and the zero of each weight's chunk.
void load_blocks(int column, int chunk, inout vec2 blocks[WEIGHTS]) {
  @blocks@
}

void store(int column, float totals[WEIGHTS + 1]) {
  @store@
}

uvec4 load_codes(int weight, int column, int chunk) {
  const uint64_t codes[WEIGHTS] = {CODES};
  const int index = starts[weight] + column * PITCH + chunk;
#if CODE_BITS == 2
  const uvec4 raw = load_32(codes[weight], index);
#elif CODE_BITS == 4
  const uvec4 raw = load_64(codes[weight], index);
#else
  const uvec4 raw = load_128(codes[weight], index);
#endif
#if SIGNED_CODES
  // With its sign bit flipped, a code is an unsigned one that is greater by kBias.
  return raw ^ 0xFFFFFFFFu / ((1u << CODE_BITS) - 1u) << (CODE_BITS - 1);
#else
  return raw;
#endif
}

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
