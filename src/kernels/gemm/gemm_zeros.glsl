// Takes the zero points out of a product of bytes, whose steps have STEP_TERMS terms.
//
// A code less its zero point is no byte, so the codes are multiplied as they are, and their sums are taken on their way
// to shared memory: (a - za) . (b - zb) = a . b - za sum(b) - zb (sum(a) - terms za). Flipping the top bit makes an
// unsigned code signed, or the reverse, and its zero point moves with it.

const uint kOnes = 0x01010101u;
const uint kSignBits = 0x80808080u;

shared int row_sums[TILE_ROWS];
shared int column_sums[TILE_COLUMNS];

int zero_of_row(int line) {
  int zero;
  @zero_A@
  return zero;
}

int zero_of_column(int line) {
  int zero;
  @zero_B@
  return zero;
}

void clear_line_sums() {
  for (int i = thread_index(); i < TILE_ROWS; i += THREADS) row_sums[i] = 0;
  for (int i = thread_index(); i < TILE_COLUMNS; i += THREADS) column_sums[i] = 0;
  barrier();
}

// `row` and `chunk`, which is four columns, count within the tile.
ivec4 less_zeros(ivec4 sums, int row, int chunk) {
  const int terms = max(min(STEPS_IN_PART, STEPS - part * STEPS_IN_PART), 0) * STEP_TERMS;
  const int row_zero = zero_of_row(min(first_row + row, ROWS - 1));
  const int first = min(quotient(first_column, 4) + chunk, quotient(COLUMNS - 1, 4)) * 4;
  EACH(i, 4) {
    if (HAS_ZERO_A != 0) sums[i] -= row_zero * column_sums[chunk * 4 + i];
    if (HAS_ZERO_B != 0) sums[i] -= zero_of_column(min(first + i, COLUMNS - 1)) * (row_sums[row] - terms * row_zero);
  }
  return sums;
}
#define FINISH less_zeros
