// The product of bfloat16 on matrices in quad order.
#include "matrices.glsl"
#include "prelude.glsl"
#include "gemm_pieces.glsl"

#define BFLOAT16_QUADS
#define ADD_PRODUCTS(into) \
  EACH_PAIR(EACH(k, 2) UNROLL(j, MATRICES_ACROSS) into = multiply_add(of_a[p][k], of_b[q][k][j], into);)
#if PIECES < 3
#define ADD_ROW ADD_PRODUCTS(sums[i][j])
#else
// Matrix hardware may cut its sums short where float32 rounds them, so it takes only short runs.
#define ADD_ROW                                \
  MatrixC run[MATRICES_ACROSS];                \
  UNROLL(j, MATRICES_ACROSS) run[j] = NO_SUMS; \
  ADD_PRODUCTS(run[j])                         \
  UNROLL(j, MATRICES_ACROSS) EACH(e, 8) sums[i][j][e] += run[j][e];
#endif

#define MULTIPLY_BLOCK                                         \
  MatrixB of_b[PIECES][2][MATRICES_ACROSS];                    \
  EACH(p, PIECES) EACH(k, 2) UNROLL(j, MATRICES_ACROSS) {      \
    const uvec4 words = WORDS_B(p, j, k);                      \
    of_b[p][k][j] = own_b(words);                              \
  }                                                            \
  UNROLL(i, MATRICES_DOWN) {                                   \
    MatrixA of_a[PIECES][2];                                   \
    EACH(p, PIECES) EACH(k, 2) of_a[p][k] = MATRIX_A(p, i, k); \
    ADD_ROW                                                    \
  }

#include "gemm_quads.glsl"
