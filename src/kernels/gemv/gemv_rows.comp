// OWN_ROWS rows times a few columns of one quantised weight. Teams take chunks as in gemv.comp, but each code is
// decoded once for all the rows. Rows past the end repeat the last.
#include "gemv_codes.glsl"

void main() {
  if (!enter()) return;
  const int row_tiles = quotient(ROWS + OWN_ROWS - 1, OWN_ROWS);
  const int first_row = modulo(group_index(), row_tiles) * OWN_ROWS;
  const int team = quotient(thread_index(), LANES);
  const int lane = modulo(thread_index(), LANES);
  const int first_column = (quotient(group_index(), row_tiles) * kTeams + team) * OWN_COLUMNS;
  float sums[kStatistic + 1];
  EACH(i, kStatistic + 1) sums[i] = 0.0;
  [[dont_unroll]] for (int chunk = lane; chunk < CHUNKS; chunk += LANES) {
    float weights[OWN_COLUMNS][WIDTH];
    vec2 blocks[OWN_COLUMNS][1];
    EACH(c, OWN_COLUMNS) {
      const uvec4 raw = load_codes(0, min(first_column + c, COLUMNS - 1), chunk);
      load_blocks(min(first_column + c, COLUMNS - 1), chunk, blocks[c]);
      EACH(i, WIDTH) weights[c][i] = (offset_code(raw, i) - (blocks[c][0].y + kBias)) * blocks[c][0].x;
    }
    UNROLL(r, OWN_ROWS) {
      row = min(first_row + r, ROWS - 1);
      float a[WIDTH];
      load_row(chunk, a, sums[kStatistic]);
      EACH(c, OWN_COLUMNS) EACH(i, WIDTH) sums[r * OWN_COLUMNS + c] += a[i] * weights[c][i];
    }
  }
  share_sums(sums);
  barrier();

  for (int item = lane; item < kStatistic; item += LANES) {
    row = first_row + quotient(item, OWN_COLUMNS);
    const int column = first_column + modulo(item, OWN_COLUMNS);
    float totals[2] = {0.0, 0.0};
    UNROLL(share, kShares) totals[0] += shares[team * kShares + share][item];
    if (row < ROWS && column < COLUMNS) store(column, totals);
  }
}
