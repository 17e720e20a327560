// The product of float16 on matrices in quad order.
#include "matrices.glsl"
#include "prelude.glsl"

#define OPERAND uvec4
#define CUT(side, operand, pieces) pieces[0] = operand;
#define MULTIPLY_BLOCK                                                                             \
  UNROLL(k, 2) UNROLL(i, MATRICES_DOWN) {                                                          \
    const MatrixA of_a = MATRIX_A(0, i, k);                                                        \
    UNROLL(j, MATRICES_ACROSS) sums[i][j] = multiply_add(of_a, own_b(WORDS_B(0, j, k)), sums[i][j]); \
  }

#include "gemm_quads.glsl"
