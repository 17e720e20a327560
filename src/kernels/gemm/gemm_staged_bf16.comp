// The product on cooperative matrices of bfloat16.
#include "matrices.glsl"
#include "prelude.glsl"
#include "gemm_pieces.glsl"
#include "gemm_tiles.glsl"

#define TERMS_IN_SLOT 8
#define TOTALS_OF uintBitsToFloat
#include "gemm_slots.glsl"
#include "bfloat16.glsl"

#define SHARE(side, first, operand) \
  uvec4 pieces[PIECES];             \
  CUT(side, operand, pieces)        \
  EACH(p, PIECES) tiles[p * kPieceSlots + first] = pieces[p]
#define share_a(line, vector, operand) SHARE(kSideA, line * kPitchA + vector, operand)
#define share_b(line, vector, operand) SHARE(kSideB, kStartB + line * kPitchB + vector, operand)

#define ADD_PRODUCTS(into) EACH_PAIR(UNROLL(i, MATRICES_DOWN) into = multiply_add(of_a[p][i], of_b[q], into);)
#if PIECES < 3
#define ADD_COLUMN ADD_PRODUCTS(sums[i][j])
#else
// Matrix hardware may cut its sums short where float32 rounds them, so it takes only short runs.
#define ADD_COLUMN                                \
  MatrixC run[MATRICES_DOWN];                     \
  UNROLL(i, MATRICES_DOWN) run[i] = MatrixC(0.0); \
  ADD_PRODUCTS(run[i])                            \
  UNROLL(i, MATRICES_DOWN) sums[i][j] += run[i];
#endif

#define MULTIPLY_TILES                                                                                        \
  UNROLL(k, TILE_DEPTH / DEPTH_LANES / MATRIX_K) {                                                            \
    const int depth = depth_lane() * (TILE_DEPTH / DEPTH_LANES) + k * MATRIX_K;                               \
    MatrixA of_a[PIECES][MATRICES_DOWN];                                                                      \
    EACH(p, PIECES) UNROLL(i, MATRICES_DOWN) {                                                                \
      of_a[p][i] = LOAD_A(p * kPieceSlots + slot_a(own_row() + i * MATRIX_M, depth), kPitchA, ORDER_A);       \
    }                                                                                                         \
    UNROLL(j, MATRICES_ACROSS) {                                                                              \
      MatrixB of_b[PIECES];                                                                                   \
      EACH(p, PIECES) {                                                                                       \
        of_b[p] = LOAD_B(p * kPieceSlots + slot_b(own_column() + j * MATRIX_N, depth), kPitchB, ORDER_B);     \
      }                                                                                                       \
      ADD_COLUMN                                                                                              \
    }                                                                                                         \
  }

#include "gemm_matrices.glsl"
