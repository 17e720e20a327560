// The product on matrices in quad order. Each team holds MATRICES_DOWN x MATRICES_ACROSS matrices of totals. Only the
// rows' operand passes through shared memory: the columns' goes from memory straight into its owners' registers.
//
// A sum may take its terms in any order. Of each block of 32, a thread loads eight neighbours and gives four to each of
// two matrices, and the rows are shuffled to match on their way into shared memory. The columns are dealt out so that
// a thread's totals are chunks of WIDTH neighbours, which it stores from its registers.
//
// A shader defines OPERAND; CUT, which turns one into PIECES vectors of 16-bit terms; and MULTIPLY_BLOCK.
#include "gemm_place.glsl"

const int kVectors = TILE_DEPTH / 8;
const int kPitch = HALF_PITCH(TILE_DEPTH);
const int kLinesAtOnce = THREADS / kVectors;
const int kBlocks = TILE_DEPTH / 32;
const int kTeamsDown = TILE_ROWS / 16 / MATRICES_DOWN;
const int kOwnColumns = 2 * MATRICES_ACROSS;
const int kPieceSlots = TILE_ROWS * kPitch;

shared uvec4 tiles[PIECES * kPieceSlots];
#include "quads.glsl"

// The `k`th matrix along the depth of a block, of the rows' matrix `i` and of the columns' matrix `j`.
#define MATRIX_A(p, i, k) shared_a((p) * kPieceSlots + (own_row + i * 16) * kPitch + block * 4 + k * 2, kPitch)
#define WORDS_B(p, j, k) \
  (k == 0 ? uvec4(columns[2 * j][p].xy, columns[2 * j + 1][p].xy) : uvec4(columns[2 * j][p].zw, columns[2 * j + 1][p].zw))

void main() {
  if (!enter()) return;
  find_place();
  const int row_tile = quotient(first_row, TILE_ROWS);
  const int line = quotient(thread_index(), kVectors);
  const int vector = modulo(thread_index(), kVectors);
  const int own_row = modulo(own_team(), kTeamsDown) * MATRICES_DOWN * 16;
  const int strip = quotient(first_column, MATRICES_ACROSS * 16) + quotient(own_team(), kTeamsDown);
  const int pair = quotient(own_quad(), 2);
  const int in_pair = modulo(own_quad(), 2);
  const int place = place_in_quad();

  MatrixC sums[MATRICES_DOWN][MATRICES_ACROSS];
  UNROLL(i, MATRICES_DOWN) UNROLL(j, MATRICES_ACROSS) sums[i][j] = NO_SUMS;
#ifdef BEGIN
  BEGIN
#endif
  #include "gemm_quads_loop.glsl"
#if PIECES > 1
  FOR_FURTHER_PASSES {
    BEGIN_PASS
    #include "gemm_quads_loop.glsl"
  }
#endif

  const int kChunks = MATRICES_ACROSS * 4 / WIDTH;
  UNROLL(i, MATRICES_DOWN) UNROLL(lower, 2) UNROLL(chunk, kChunks) {
    float totals[WIDTH];
    EACH(column, WIDTH) totals[column] = sums[i][chunk * (WIDTH / 4) + column / 4][lower * 4 + column % 4];
    store(first_row + own_row + i * 16 + lower * 8 + own_quad(), (strip * kChunks + chunk) * 4 + place, totals);
  }
}
