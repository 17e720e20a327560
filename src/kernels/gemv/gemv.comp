// One row times a few columns of one or more weights. LANES neighbouring threads share OWN_COLUMNS columns. Each takes
// every LANES-th chunk of WIDTH terms, which is one load of a column's codes, and all its loads are issued before any
// arithmetic. Every such team sees the whole row, so it can sum a norm's statistic on the way.
#include "gemv_codes.glsl"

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

void main() {
  if (!enter()) return;
  // Rows come first, so that workgroups which run together find their weights in the cache.
  row = modulo(group_index(), ROWS);
  find_starts();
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
