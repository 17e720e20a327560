// The product on cooperative matrices. Each subgroup holds MATRICES_DOWN x MATRICES_ACROSS matrices of totals. Which
// thread has which of a matrix's elements is unknown, so the totals reach the epilogue through shared memory, a strip
// of matrices at a time. Where tiles are few, DEPTH_LANES subgroups share each step's depth, and their strips are added.
#include "matrices.glsl"
#include "prelude.glsl"
#define OPERAND uvec4
#include "gemm_tiles.glsl"

const int kOwnRows = MATRICES_DOWN * MATRIX_M;
const int kOwnColumns = MATRICES_ACROSS * MATRIX_N;
const int kPitchA = A_VECTORS + 1;
const int kPitchB = B_VECTORS + 1;
const int kStartB = A_LINES * kPitchA;
const int kStripPitch = FLOAT_PITCH(kOwnColumns);
const int kStripRows = MATRICES_IN_STRIP * MATRIX_M;
const int kStripSize = kStripRows * kStripPitch;

shared uvec4 tiles[max(kStartB + B_LINES * kPitchB, THREADS / SUBGROUP_SIZE * kStripSize)];

int depth_lane() { return modulo(int(gl_SubgroupID), DEPTH_LANES); }
int own_place() { return quotient(int(gl_SubgroupID), DEPTH_LANES); }
int own_row() { return quotient(own_place(), TILE_COLUMNS / kOwnColumns) * kOwnRows; }
int own_column() { return modulo(own_place(), TILE_COLUMNS / kOwnColumns) * kOwnColumns; }

void share_a(int line, int vector, uvec4 operand) { tiles[line * kPitchA + vector] = operand; }
void share_b(int line, int vector, uvec4 operand) { tiles[kStartB + line * kPitchB + vector] = operand; }

MatrixA matrix_a(int row, int depth) {
  MatrixA a;
#if A_ACROSS
  coopMatLoad(a, tiles, depth * kPitchA + quotient(row, 8), kPitchA, COLUMN_MAJOR);
#else
  coopMatLoad(a, tiles, row * kPitchA + quotient(depth, 8), kPitchA, ROW_MAJOR);
#endif
  return a;
}

MatrixB matrix_b(int column, int depth) {
  MatrixB b;
#if B_ACROSS
  coopMatLoad(b, tiles, kStartB + depth * kPitchB + quotient(column, 8), kPitchB, ROW_MAJOR);
#else
  coopMatLoad(b, tiles, kStartB + column * kPitchB + quotient(depth, 8), kPitchB, COLUMN_MAJOR);
#endif
  return b;
}

#define MULTIPLY_TILES                                                                  \
  UNROLL(k, TILE_DEPTH / DEPTH_LANES / MATRIX_K) {                                      \
    const int depth = depth_lane() * (TILE_DEPTH / DEPTH_LANES) + k * MATRIX_K;         \
    MatrixA of_a[MATRICES_DOWN];                                                        \
    UNROLL(i, MATRICES_DOWN) of_a[i] = matrix_a(own_row() + i * MATRIX_M, depth);       \
    UNROLL(j, MATRICES_ACROSS) {                                                        \
      const MatrixB of_b = matrix_b(own_column() + j * MATRIX_N, depth);                \
      UNROLL(i, MATRICES_DOWN) sums[i][j] = coopMatMulAdd(of_a[i], of_b, sums[i][j]);   \
    }                                                                                   \
  }

// All threads of the subgroups that share a place take chunks of its strips.
void store_strips(int strip_row) {
  const int kChunksInRow = kOwnColumns / WIDTH;
  const int kChunks = kStripRows * kChunksInRow;
  const int kTakers = DEPTH_LANES * SUBGROUP_SIZE;
  UNROLL(round, (kChunks + kTakers - 1) / kTakers) {
    const int item = round * kTakers + depth_lane() * SUBGROUP_SIZE + int(gl_SubgroupInvocationID);
    if (kChunks % kTakers == 0 || item < kChunks) {
      const int row = quotient(item, kChunksInRow);
      const int chunk = modulo(item, kChunksInRow);
      const int first = own_place() * DEPTH_LANES * kStripSize + row * kStripPitch + chunk * (WIDTH / 4);
      float totals[WIDTH];
      UNROLL(part_of_chunk, WIDTH / 4) {
        vec4 four = uintBitsToFloat(tiles[first + part_of_chunk]);
        UNROLL(lane, DEPTH_LANES - 1) four += uintBitsToFloat(tiles[first + part_of_chunk + (lane + 1) * kStripSize]);
        UNROLL(i, 4) totals[part_of_chunk * 4 + i] = four[i];
      }
      store(strip_row + row, quotient(first_column + own_column(), WIDTH) + chunk, totals);
    }
  }
}

void wait_for_strips() {
#if DEPTH_LANES > 1
  barrier();
#else
  subgroupBarrier();
#endif
}

void main() {
  if (!enter()) return;
  find_place();
  MatrixC sums[MATRICES_DOWN][MATRICES_ACROSS];
  UNROLL(i, MATRICES_DOWN) UNROLL(j, MATRICES_ACROSS) sums[i][j] = MatrixC(0.0);
  #include "gemm_loop.glsl"

  UNROLL(strip, MATRICES_DOWN / MATRICES_IN_STRIP) {
    if (strip > 0) wait_for_strips();
    UNROLL(i, MATRICES_IN_STRIP) UNROLL(j, MATRICES_ACROSS) {
      const int first = int(gl_SubgroupID) * kStripSize + i * MATRIX_M * kStripPitch + j * (MATRIX_N / 4);
      coopMatStore(sums[strip * MATRICES_IN_STRIP + i][j], tiles, first, kStripPitch, ROW_MAJOR);
    }
    wait_for_strips();
    store_strips(first_row + own_row() + strip * kStripRows);
  }
}
