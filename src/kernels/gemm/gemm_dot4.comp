// The exact product of bytes, four terms an instruction.
//
// A code less its zero point is no byte, so the codes are multiplied as they are, and their sums are taken on their way
// to shared memory: (a - za) . (b - zb) = a . b - za sum(b) - zb (sum(a) - terms za). Flipping the top bit makes an
// unsigned code signed, or the reverse, and its zero point moves with it. B is signed.
#include "prelude.glsl"
#include "dots.glsl"
#define OPERAND uvec4
#include "gemm_tiles.glsl"

const uint kOnes = 0x01010101u;

shared int row_sums[TILE_ROWS];
shared int column_sums[TILE_COLUMNS];

#if IS_SIGNED_A
int dot4(uint a, uint b) { return signed_dot(a, b, 0); }
#else
int dot4(uint a, uint b) { return mixed_dot(b, a, 0); }
#endif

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

#define BEGIN                                                                      \
  for (int i = thread_index(); i < TILE_ROWS; i += THREADS) row_sums[i] = 0;       \
  for (int i = thread_index(); i < TILE_COLUMNS; i += THREADS) column_sums[i] = 0; \
  barrier();

#define PREPARE(flips, is_summed, across, line_sums, sum_of_word)                  \
  if (flips != 0) operand ^= 0x80808080u;                                          \
  if (is_summed != 0) {                                                            \
    ivec4 of_words;                                                                \
    EACH(i, 4) of_words[i] = sum_of_word;                                          \
    if (across != 0) {                                                             \
      EACH(i, 4) atomicAdd(line_sums[vector * 4 + i], of_words[i]);                \
    } else {                                                                       \
      atomicAdd(line_sums[line], of_words.x + of_words.y + of_words.z + of_words.w); \
    }                                                                              \
  }
#define PREPARE_A PREPARE(FLIPS_A, HAS_ZERO_B, A_ACROSS, row_sums, dot4(operand[i], kOnes))
#define PREPARE_B PREPARE(FLIPS_B, HAS_ZERO_A, B_ACROSS, column_sums, dot4(kOnes, operand[i]))

ivec4 multiply_add(uint a, uvec4 b, ivec4 sums) {
  EACH(i, 4) sums[i] += dot4(a, b[i]);
  return sums;
}

ivec4 less_zeros(ivec4 sums, int row, int chunk, int terms) {
  const int row_zero = zero_of_row(min(first_row + row, ROWS - 1));
  const int first = min(quotient(first_column, 4) + chunk, quotient(COLUMNS - 1, 4)) * 4;
  EACH(i, 4) {
    if (HAS_ZERO_A != 0) sums[i] -= row_zero * column_sums[chunk * 4 + i];
    if (HAS_ZERO_B != 0) sums[i] -= zero_of_column(min(first + i, COLUMNS - 1)) * (row_sums[row] - terms * row_zero);
  }
  return sums;
}
#define FINISH(sums, row, chunk) less_zeros(sums, row, chunk, max(last_step - first_step + 1, 0) * TILE_DEPTH * 4)

#include "gemm_registers.glsl"
