// The product on cooperative matrices. Each subgroup holds MATRICES_DOWN x MATRICES_ACROSS matrices of totals. Which
// thread has which of a matrix's elements is unknown, so the totals reach the epilogue through shared memory, a strip
// of matrices at a time. Where tiles are few, DEPTH_LANES subgroups share each step's depth, and their strips are added.
//
// A shader includes gemm_slots.glsl, and supplies share_a and share_b, which put an operand into `tiles`. It also defines:
//   TOTALS_OF           four totals, from their bits
//   BEGIN, END          optional statements before and after the steps
//   MULTIPLY_TILES      optionally, a step's products
//   FINISH              optionally, what becomes of four totals on their way out

#ifndef MULTIPLY_TILES
MatrixA matrix_a(int row, int depth) {
  MatrixA a;
  coopMatLoad(a, tiles, slot_a(row, depth), kPitchA, ORDER_A);
  return a;
}

MatrixB matrix_b(int column, int depth) {
  MatrixB b;
  coopMatLoad(b, tiles, slot_b(column, depth), kPitchB, ORDER_B);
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
#endif

// All threads of the subgroups that share a place take chunks of its strips.
void store_strips(int strip_row) {
  const int kChunksInRow = kOwnColumns / WIDTH;
  const int kChunks = kStripRows * kChunksInRow;
  const int kTakers = DEPTH_LANES * SUBGROUP_SIZE;
  const int kRounds = (kChunks + kTakers - 1) / kTakers;
  // Many copies of an epilogue, each run once, take longer to fetch than to run. One alone waits for each of its loads.
#if defined(FINISH) && MATRICES_DOWN * MATRICES_ACROSS > 4
  const int kCopies = 1;
#else
  const int kCopies = kRounds % 4 == 0 ? 4 : (kRounds % 3 == 0 ? 3 : (kRounds % 2 == 0 ? 2 : 1));
#endif
  [[dont_unroll]] for (int first_round = 0; first_round < kRounds; first_round += kCopies) UNROLL(copy, kCopies) {
    const int round = first_round + copy;
    const int item = round * kTakers + depth_lane() * SUBGROUP_SIZE + int(gl_SubgroupInvocationID);
    if (kChunks % kTakers == 0 || item < kChunks) {
      const int row = quotient(item, kChunksInRow);
      const int chunk = modulo(item, kChunksInRow);
      const int first = own_place() * DEPTH_LANES * kStripSize + row * kStripPitch + chunk * (WIDTH / 4);
      TOTAL totals[WIDTH];
      UNROLL(part_of_chunk, WIDTH / 4) {
        TOTAL4 four = TOTALS_OF(tiles[first + part_of_chunk]);
        UNROLL(lane, DEPTH_LANES - 1) four += TOTALS_OF(tiles[first + part_of_chunk + (lane + 1) * kStripSize]);
#ifdef FINISH
        four = FINISH(four, strip_row - first_row + row, quotient(own_column(), 4) + chunk * (WIDTH / 4) + part_of_chunk);
#endif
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
  UNROLL(i, MATRICES_DOWN) UNROLL(j, MATRICES_ACROSS) sums[i][j] = MatrixC(TOTAL(0));
#ifdef BEGIN
  BEGIN
#endif
  #include "gemm_loop.glsl"
#if PIECES > 1
  FOR_FURTHER_PASSES {
    BEGIN_PASS
    #include "gemm_loop.glsl"
  }
#endif
#ifdef END
  END
#endif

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
