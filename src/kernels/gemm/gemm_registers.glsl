// The product in registers. Each thread holds BLOCKS_DOWN x BLOCKS_ACROSS blocks of 4 x 4 totals, spread evenly over
// the tile, so that neighbouring threads read neighbouring vectors. The tiles lie depth first in shared memory, as words
// that each hold one term or a few. TILE_DEPTH counts those.
//
// A shader says how words are multiplied, in `multiply_add`. It may also define:
//   RUN4, END_RUN       a step's own sums, and how they join the totals
//   BEGIN, BEGIN_STEP   statements before all steps, and before each one's tiles are shared
//   PREPARE_A and _B    statements on an operand on its way to shared memory
//   FINISH              what becomes of four totals on their way out

const int kThreadsAcross = TILE_COLUMNS / 4 / BLOCKS_ACROSS;
const int kThreadsDown = THREADS / kThreadsAcross;

const int kPitchA = TILE_ROWS / 4 + 1;
const int kPitchB = TILE_COLUMNS / 4 + 1;

// VECTOR_OF lies `distance` past `at`, and `k` words deeper. NVIDIA's compiler does better with two indices. Where the
// steps are rolled, `at` moves along one index, so that an address is one addition at most.
#if UNROLLED_WORDS == TILE_DEPTH
shared OPERAND tile_a[TILE_DEPTH][kPitchA];
shared OPERAND tile_b[TILE_DEPTH][kPitchB];
#define VECTOR_OF(tile, pitch, k, at, distance) tile[k][distance + at]
#define FOR_GROUPS
#else
shared OPERAND tile_a[TILE_DEPTH * kPitchA];
shared OPERAND tile_b[TILE_DEPTH * kPitchB];
#define VECTOR_OF(tile, pitch, k, at, distance) tile[at + ((k) * pitch + distance)]
#define FOR_GROUPS \
  [[dont_unroll]] for (int group = 0; group < TILE_DEPTH / UNROLLED_WORDS; ++group, at += UNROLLED_WORDS * ivec2(kPitchA, kPitchB))
#endif

// Threads lie in columns eight wide, so that a subgroup reads few different vectors of either tile.
int block_row(int i) { return i * kThreadsDown + modulo(quotient(thread_index(), 8), kThreadsDown); }
int block_column(int j) { return j * kThreadsAcross + quotient(thread_index(), 8 * kThreadsDown) * 8 + modulo(thread_index(), 8); }

#ifndef PREPARE_A
#define PREPARE_A
#define PREPARE_B
#endif

#define SHARE(tile, pitch, across)                                                                           \
  if (across != 0) {                                                                                         \
    VECTOR_OF(tile, pitch, line, vector, 0) = operand;                                                       \
  } else {                                                                                                   \
    UNROLL(i, 4) VECTOR_OF(tile, pitch, vector * 4 + i, quotient(line, 4), 0)[modulo(line, 4)] = operand[i]; \
  }

void share_a(int line, int vector, OPERAND operand) { PREPARE_A SHARE(tile_a, kPitchA, A_ACROSS) }
void share_b(int line, int vector, OPERAND operand) { PREPARE_B SHARE(tile_b, kPitchB, B_ACROSS) }

#define FOR_WORDS(statements)                        \
  ivec2 at = ivec2(block_row(0), block_column(0));   \
  FOR_GROUPS UNROLL(k, UNROLLED_WORDS) { statements }

#define MULTIPLY_INTO(into)                                                                   \
  FOR_WORDS(                                                                                  \
    OPERAND of_b[BLOCKS_ACROSS];                                                              \
    EACH(j, BLOCKS_ACROSS) of_b[j] = VECTOR_OF(tile_b, kPitchB, k, at.y, j * kThreadsAcross); \
    EACH(i, BLOCKS_DOWN) {                                                                    \
      const OPERAND of_a = VECTOR_OF(tile_a, kPitchA, k, at.x, i * kThreadsDown);             \
      EACH(row, 4) EACH(j, BLOCKS_ACROSS) {                                                   \
        into[i * 4 + row][j] = multiply_add(of_a[row], of_b[j], into[i * 4 + row][j]);        \
      }                                                                                       \
    })

#define EACH_FOUR EACH(row, BLOCKS_DOWN * 4) EACH(j, BLOCKS_ACROSS)

#ifdef RUN4
#define MULTIPLY_TILES                           \
  RUN4 run[BLOCKS_DOWN * 4][BLOCKS_ACROSS];      \
  EACH_FOUR run[row][j] = RUN4(0);               \
  MULTIPLY_INTO(run)                             \
  EACH_FOUR sums[row][j] += END_RUN(run[row][j], block_row(row / 4) * 4 + row % 4, block_column(j));
#else
#define MULTIPLY_TILES MULTIPLY_INTO(sums)
#endif

void main() {
  if (!enter()) return;
  find_place();
#ifdef BEGIN
  BEGIN
#endif
  TOTAL4 sums[BLOCKS_DOWN * 4][BLOCKS_ACROSS];
  EACH_FOUR sums[row][j] = TOTAL4(0);
  #include "gemm_loop.glsl"

  TOTAL4 totals[BLOCKS_DOWN * 4][BLOCKS_ACROSS];  // A copy, so that no rolled loop indexes the sums.
  EACH_FOUR totals[row][j] = sums[row][j];
  UNROLL(row, BLOCKS_DOWN * 4) UNROLL(j, BLOCKS_ACROSS) {
    const int own_row = block_row(row / 4) * 4 + row % 4;
#ifdef FINISH
    const TOTAL4 four = FINISH(totals[row][j], own_row, block_column(j));
#else
    const TOTAL4 four = totals[row][j];
#endif
    store(first_row + own_row, quotient(first_column, 4) + block_column(j), TOTAL[4](four.x, four.y, four.z, four.w));
  }
}
