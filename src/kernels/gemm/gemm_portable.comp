// The product in registers. Each thread holds BLOCKS_DOWN x BLOCKS_ACROSS blocks of 4 x 4 totals, spread evenly over
// the tile, so that neighbouring threads read neighbouring vectors. The tiles lie depth first in shared memory.
#include "prelude.glsl"
#define OPERAND TOTAL4
#include "gemm_tiles.glsl"

const int kThreadsAcross = TILE_COLUMNS / 4 / BLOCKS_ACROSS;
const int kThreadsDown = THREADS / kThreadsAcross;

shared TOTAL4 tile_a[TILE_DEPTH][TILE_ROWS / 4 + 1];
shared TOTAL4 tile_b[TILE_DEPTH][TILE_COLUMNS / 4 + 1];

int block_row(int i) { return i * kThreadsDown + quotient(thread_index(), kThreadsAcross); }
int block_column(int j) { return j * kThreadsAcross + modulo(thread_index(), kThreadsAcross); }

#define SHARE(tile, across)                                                          \
  if (across != 0) {                                                                 \
    tile[line][vector] = operand;                                                    \
  } else {                                                                           \
    UNROLL(i, 4) tile[vector * 4 + i][quotient(line, 4)][modulo(line, 4)] = operand[i]; \
  }

void share_a(int line, int vector, TOTAL4 operand) { SHARE(tile_a, A_ACROSS) }
void share_b(int line, int vector, TOTAL4 operand) { SHARE(tile_b, B_ACROSS) }

#define MULTIPLY_TILES                                                                  \
  UNROLL(k, TILE_DEPTH) {                                                               \
    TOTAL4 of_b[BLOCKS_ACROSS];                                                         \
    EACH(j, BLOCKS_ACROSS) of_b[j] = tile_b[k][block_column(j)];                        \
    EACH(i, BLOCKS_DOWN) {                                                              \
      const TOTAL4 of_a = tile_a[k][block_row(i)];                                      \
      EACH(row, 4) EACH(j, BLOCKS_ACROSS) sums[i * 4 + row][j] += of_a[row] * of_b[j];  \
    }                                                                                   \
  }

void main() {
  if (!enter()) return;
  find_place();
  TOTAL4 sums[BLOCKS_DOWN * 4][BLOCKS_ACROSS];
  EACH(row, BLOCKS_DOWN * 4) EACH(j, BLOCKS_ACROSS) sums[row][j] = TOTAL4(0);
  #include "gemm_loop.glsl"

  TOTAL4 totals[BLOCKS_DOWN * 4][BLOCKS_ACROSS];  // A copy, so that no rolled loop indexes the sums.
  EACH(row, BLOCKS_DOWN * 4) EACH(j, BLOCKS_ACROSS) totals[row][j] = sums[row][j];
  UNROLL(row, BLOCKS_DOWN * 4) UNROLL(j, BLOCKS_ACROSS) {
    const TOTAL4 four = totals[row][j];
    store(first_row + block_row(row / 4) * 4 + row % 4, quotient(first_column, 4) + block_column(j),
          TOTAL[4](four.x, four.y, four.z, four.w));
  }
}
