// The exact product of bytes, four terms an instruction. B is signed.
#include "prelude.glsl"
#include "dots.glsl"
#define OPERAND uvec4
#include "gemm_tiles.glsl"
#define STEP_TERMS (TILE_DEPTH * 4)
#include "gemm_zeros.glsl"

#if IS_SIGNED_A
int dot4(uint a, uint b) { return signed_dot(a, b, 0); }
#else
int dot4(uint a, uint b) { return mixed_dot(b, a, 0); }
#endif

#define BEGIN clear_line_sums();

#define PREPARE(flips, is_summed, across, line_sums, sum_of_word)                  \
  if (flips != 0) operand ^= kSignBits;                                            \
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

#include "gemm_registers.glsl"
