// One row times a few columns of one or more weights. LANES neighbouring threads share OWN_COLUMNS columns. Each takes
// every LANES-th chunk of WIDTH terms, which is one load of a column's codes, and all its loads are issued before any
// arithmetic. Every such team sees the whole row, so it can sum a norm's statistic on the way.
#include "prelude.glsl"

#if SUBGROUP_SIZE
const int kShuffled = min(LANES, SUBGROUP_SIZE);
#else
const int kShuffled = 1;
#endif
const int kTeams = THREADS / LANES;
const int kShares = LANES / kShuffled;
const int kBias = SIGNED_CODES << (CODE_BITS - 1);
const int kStatistic = OWN_COLUMNS * WEIGHTS;

shared float shares[kTeams * kShares][kStatistic + 1];

int row;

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
  const int index = column * PITCH + chunk;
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

void take_chunk(int first_column, int chunk, inout float sums[kStatistic + 1]) {
  uvec4 raw[OWN_COLUMNS][WEIGHTS];
  vec2 blocks[OWN_COLUMNS][WEIGHTS];
  UNROLL(c, OWN_COLUMNS) UNROLL(w, WEIGHTS) raw[c][w] = load_codes(w, min(first_column + c, COLUMNS - 1), chunk);
  UNROLL(c, OWN_COLUMNS) load_blocks(min(first_column + c, COLUMNS - 1), chunk, blocks[c]);
  float a[WIDTH];
  load_row(chunk, a, sums[kStatistic]);

  vec2 row_sums = vec2(0.0);
  UNROLL(i, WIDTH) row_sums[i % 2] += a[i];
  const float offsets = LATE_OFFSETS != 0 ? offset_of(0) * row_sums.x + offset_of(1) * row_sums.y : 0.0;
  UNROLL(c, OWN_COLUMNS) UNROLL(w, WEIGHTS) {
    const float zero = SIGNED_CODES != 0 ? blocks[c][w].y + kBias : blocks[c][w].y;
    float sum = CODE_BITS > 8 ? sums[c * WEIGHTS + w] : -offsets - zero * (row_sums.x + row_sums.y);
    UNROLL(i, WIDTH) sum = fma(a[i], offset_code(raw[c][w], i), sum);
    sums[c * WEIGHTS + w] = CODE_BITS > 8 ? sum : fma(sum, blocks[c][w].x, sums[c * WEIGHTS + w]);
  }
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

void main() {
  if (!enter()) return;
  // Rows come first, so that workgroups which run together find their weights in the cache.
  row = modulo(group_index(), ROWS);
  const int team = quotient(thread_index(), LANES);
  const int lane = modulo(thread_index(), LANES);
  const int first_column = (quotient(group_index(), ROWS) * kTeams + team) * OWN_COLUMNS;
  float sums[kStatistic + 1];
  UNROLL(i, kStatistic + 1) sums[i] = 0.0;
  [[STEP_UNROLLING]] for (int first = 0; first < CHUNKS; first += LANES) {
    if (CHUNKS % LANES == 0 || first + lane < CHUNKS) take_chunk(first_column, first + lane, sums);
  }
  share_sums(sums);
  barrier();

  for (int c = lane; c < OWN_COLUMNS && first_column + c < COLUMNS; c += LANES) {
    float totals[WEIGHTS + 1];
    UNROLL(w, WEIGHTS + 1) totals[w] = 0.0;
    UNROLL(w, WEIGHTS + HAS_STATISTIC) UNROLL(share, kShares) {
      totals[w] += shares[team * kShares + share][w < WEIGHTS ? c * WEIGHTS + w : kStatistic];
    }
    store(first_column + c, totals);
  }
}
