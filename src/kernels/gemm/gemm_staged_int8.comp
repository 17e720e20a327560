// The exact product of bytes on cooperative matrices. Both operands become signed, and lie along the depth. A thread
// always shares the same lines, so it keeps their sums in registers until the end.
#define MATRIX_ELEMENT int8_t
#define MATRIX_TOTAL int
#include "matrices.glsl"
#include "prelude.glsl"
#include "dots.glsl"
#define OPERAND uvec4
#define VECTOR_TERMS 16
#include "gemm_tiles.glsl"
#define STEP_TERMS TILE_DEPTH
#include "gemm_zeros.glsl"

#define TOTALS_OF ivec4

// A matrix starts on a slot, so where it is only eight deep a slot stays half empty.
#if MATRIX_K == 8
#define TERMS_IN_SLOT 8
#define PUT(first, vector, codes) tiles[first + 2 * vector] = codes; tiles[first + 2 * vector + 1] = codes.zwxy
#else
#define TERMS_IN_SLOT 16
#define PUT(first, vector, codes) tiles[first + vector] = codes
#endif

#define SHARE(first, vector, operand, flips, is_summed, sum)                 \
  const uvec4 codes = flips != 0 ? operand ^ kSignBits : operand;            \
  if (is_summed != 0) { EACH(word, 4) sum += signed_dot(codes[word], kOnes, 0); } \
  PUT(first, vector, codes)
#define share_a(line, vector, operand) SHARE(line * kPitchA, vector, operand, FLIPS_A, HAS_ZERO_B, own_a[slot])
#define share_b(line, vector, operand) SHARE(kStartB + line * kPitchB, vector, operand, FLIPS_B, HAS_ZERO_A, own_b[slot])

#define BEGIN                                               \
  clear_line_sums();                                        \
  int own_a[SHARE_OF(A_LINES, A_VECTORS)];                  \
  int own_b[SHARE_OF(B_LINES, B_VECTORS)];                  \
  UNROLL(i, SHARE_OF(A_LINES, A_VECTORS)) own_a[i] = 0;     \
  UNROLL(i, SHARE_OF(B_LINES, B_VECTORS)) own_b[i] = 0;

#define END                                                                                        \
  if (HAS_ZERO_B != 0) { FOR_SHARE(A_LINES, A_VECTORS, atomicAdd(row_sums[line], own_a[slot])) }    \
  if (HAS_ZERO_A != 0) { FOR_SHARE(B_LINES, B_VECTORS, atomicAdd(column_sums[line], own_b[slot])) } \
  barrier();

#include "gemm_slots.glsl"
#include "gemm_matrices.glsl"
