// The product on cooperative matrices. Each subgroup holds MATRICES_DOWN x MATRICES_ACROSS matrices of totals. Which
// thread has which of a matrix's elements is unknown, so the totals reach the epilogue through shared memory, a strip
// of matrices at a time.
#include "matrices.glsl"
#include "prelude.glsl"
#define OPERAND uvec4
#include "product_tiles.glsl"

const int kOwnRows = MATRICES_DOWN * MATRIX_M;
const int kOwnColumns = MATRICES_ACROSS * MATRIX_N;
const int kPitchA = A_VECTORS + 1;
const int kPitchB = B_VECTORS + 1;
const int kStartB = A_LINES * kPitchA;
const int kStripPitch = FLOAT_PITCH(kOwnColumns);
const int kStripSize = MATRIX_M * kStripPitch;

shared uvec4 tiles[max(kStartB + B_LINES * kPitchB, THREADS / SUBGROUP_SIZE * kStripSize)];

MatrixC sums[MATRICES_DOWN][MATRICES_ACROSS];

int own_row() { return quotient(int(gl_SubgroupID), TILE_COLUMNS / kOwnColumns) * kOwnRows; }
int own_column() { return modulo(int(gl_SubgroupID), TILE_COLUMNS / kOwnColumns) * kOwnColumns; }

void share_a(int line, int vector, uvec4 operand) { tiles[line * kPitchA + vector] = operand; }
void share_b(int line, int vector, uvec4 operand) { tiles[kStartB + line * kPitchB + vector] = operand; }

MatrixA matrix_a(int row, int depth) {
  MatrixA a;
#if A_ACROSS
  coopMatLoad(a, tiles, depth * kPitchA + quotient(row, 8), kPitchA, COLUMN_MAJOR);
#else
  coopMatLoad(a, tiles, row * kPitchA + depth / 8, kPitchA, ROW_MAJOR);
#endif
  return a;
}

MatrixB matrix_b(int column, int depth) {
  MatrixB b;
#if B_ACROSS
  coopMatLoad(b, tiles, kStartB + depth * kPitchB + quotient(column, 8), kPitchB, ROW_MAJOR);
#else
  coopMatLoad(b, tiles, kStartB + column * kPitchB + depth / 8, kPitchB, COLUMN_MAJOR);
#endif
  return b;
}

void multiply_tiles() {
  UNROLL(k, TILE_DEPTH / MATRIX_K) {
    MatrixA a[MATRICES_DOWN];
    UNROLL(i, MATRICES_DOWN) a[i] = matrix_a(own_row() + i * MATRIX_M, k * MATRIX_K);
    UNROLL(j, MATRICES_ACROSS) {
      const MatrixB b = matrix_b(own_column() + j * MATRIX_N, k * MATRIX_K);
      UNROLL(i, MATRICES_DOWN) sums[i][j] = coopMatMulAdd(a[i], b, sums[i][j]);
    }
  }
}

void store_strip(int strip, int strip_row) {
  const int kChunksInRow = kOwnColumns / WIDTH;
  const int kChunks = MATRIX_M * kChunksInRow;
  UNROLL(round, (kChunks + SUBGROUP_SIZE - 1) / SUBGROUP_SIZE) {
    const int item = round * SUBGROUP_SIZE + int(gl_SubgroupInvocationID);
    if (kChunks % SUBGROUP_SIZE == 0 || item < kChunks) {
      const int row = quotient(item, kChunksInRow);
      const int chunk = modulo(item, kChunksInRow);
      float totals[WIDTH];
      UNROLL(part_of_chunk, WIDTH / 4) {
        const vec4 four = uintBitsToFloat(tiles[strip + row * kStripPitch + chunk * (WIDTH / 4) + part_of_chunk]);
        UNROLL(i, 4) totals[part_of_chunk * 4 + i] = four[i];
      }
      store(strip_row + row, quotient(first_column + own_column(), WIDTH) + chunk, totals);
    }
  }
}

void main() {
  if (!enter()) return;
  find_place();
  UNROLL(i, MATRICES_DOWN) UNROLL(j, MATRICES_ACROSS) sums[i][j] = MatrixC(0.0);
  run_steps();

  const int strip = int(gl_SubgroupID) * kStripSize;
  UNROLL(i, MATRICES_DOWN) {
    UNROLL(j, MATRICES_ACROSS) coopMatStore(sums[i][j], tiles, strip + j * (MATRIX_N / 4), kStripPitch, ROW_MAJOR);
    subgroupBarrier();
    store_strip(strip, first_row + own_row() + i * MATRIX_M);
    subgroupBarrier();
  }
}
