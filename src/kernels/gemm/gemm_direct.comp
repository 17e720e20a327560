// The product on matrices in quad order. Each team holds MATRICES_DOWN x MATRICES_ACROSS matrices of totals. Only the
// rows' operand passes through shared memory: the columns' goes from memory straight into its owners' registers.
//
// A sum may take its terms in any order. Of each block of 32, a thread loads eight neighbours and gives four to each of
// two matrices, and the rows are shuffled to match on their way into shared memory. The columns are dealt out so that
// a thread's totals are chunks of WIDTH neighbours, which it stores from its registers.
#include "matrices.glsl"
#include "prelude.glsl"
#include "gemm_place.glsl"

const int kVectors = TILE_DEPTH / 8;
const int kPitch = HALF_PITCH(TILE_DEPTH);
const int kLinesAtOnce = THREADS / kVectors;
const int kBlocks = TILE_DEPTH / 32;
const int kTeamsDown = TILE_ROWS / 16 / MATRICES_DOWN;
const int kOwnColumns = 2 * MATRICES_ACROSS;

shared uvec4 tiles[TILE_ROWS * kPitch];
#include "quads.glsl"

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
  const int first_step = part * STEPS_IN_PART;
  const int last_step = min(first_step + STEPS_IN_PART, STEPS) - 1;
  if (first_step <= last_step) {
    // The loads stand in main and not in functions, so that those of one thread differ by constants.
    uvec4 a[TILE_ROWS / kLinesAtOnce];
    uvec4 b[kBlocks * kOwnColumns];
    int step = first_step;
    {
      @fetch_a@
    }
    UNROLL(block, kBlocks) {
      @fetch_b@
    }
    [[dont_unroll]] for (int current = first_step; current <= last_step; ++current) {
      barrier();
      UNROLL(slot, TILE_ROWS / kLinesAtOnce) EACH(word, 4) {
        tiles[(slot * kLinesAtOnce + line) * kPitch + quotient(vector, 4) * 4 + word][modulo(vector, 4)] = a[slot][word];
      }
      barrier();
      step = min(current + 1, last_step);
      {
        @fetch_a@
      }
      UNROLL(block, kBlocks) {
        uvec4 columns[kOwnColumns];
        UNROLL(i, kOwnColumns) columns[i] = widened(b[block * kOwnColumns + i]);
        UNROLL(k, 2) UNROLL(i, MATRICES_DOWN) {
          const MatrixA of_a = shared_a((own_row + i * 16) * kPitch + block * 4 + k * 2, kPitch);
          UNROLL(j, MATRICES_ACROSS) {
            const uvec4 low = columns[2 * j];
            const uvec4 high = columns[2 * j + 1];
            const MatrixB of_b = own_b(k == 0 ? uvec4(low.xy, high.xy) : uvec4(low.zw, high.zw));
            sums[i][j] = multiply_add(of_a, of_b, sums[i][j]);
          }
        }
        @fetch_b@
      }
    }
  }

  const int kChunks = MATRICES_ACROSS * 4 / WIDTH;
  UNROLL(i, MATRICES_DOWN) UNROLL(lower, 2) UNROLL(chunk, kChunks) {
    float totals[WIDTH];
    EACH(column, WIDTH) totals[column] = sums[i][chunk * (WIDTH / 4) + column / 4][lower * 4 + column % 4];
    store(first_row + own_row + i * 16 + lower * 8 + own_quad(), (strip * kChunks + chunk) * 4 + place, totals);
  }
}
