// What both tiers of the product share: a workgroup's place, its operands' tiles, and the loop over the depth.
//
// A workgroup computes TILE_ROWS x TILE_COLUMNS outputs, TILE_DEPTH terms a step. An operand is read in vectors of
// WIDTH elements: along the depth, or if that is not how it lies in memory (ACROSS), along its rows or columns. Lines
// past the edge repeat the last one and are never stored. With PARTS above 1, that many workgroups share the steps.
#include "staging.glsl"

#if A_ACROSS
#define A_LINES TILE_DEPTH
#define A_VECTORS (TILE_ROWS / WIDTH)
#else
#define A_LINES TILE_ROWS
#define A_VECTORS (TILE_DEPTH / WIDTH)
#endif
#if B_ACROSS
#define B_LINES TILE_DEPTH
#define B_VECTORS (TILE_COLUMNS / WIDTH)
#else
#define B_LINES TILE_COLUMNS
#define B_VECTORS (TILE_DEPTH / WIDTH)
#endif

int batch, part, first_row, first_column;

// `outer` counts rows or columns and `inner` counts along the depth within the step, one of them in vectors.
OPERAND load_a(int outer, int step, int inner) {
  OPERAND operand;
  @load_a@
  return operand;
}

OPERAND load_b(int outer, int step, int inner) {
  OPERAND operand;
  @load_b@
  return operand;
}

// Stores the WIDTH outputs from column `chunk * WIDTH` on.
void store_chunk(int row, int chunk, TOTAL totals[WIDTH]) {
  @store@
}

void store(int row, int chunk, TOTAL totals[WIDTH]) {
  if (row < ROWS && chunk * WIDTH < COLUMNS) store_chunk(row, chunk, totals);
}

// Columns come first, so that workgroups which run together find their rows in the cache.
void find_place() {
  int rest = group_index();
  first_column = modulo(rest, COLUMN_TILES) * TILE_COLUMNS;
  rest = quotient(rest, COLUMN_TILES);
  first_row = modulo(rest, ROW_TILES) * TILE_ROWS;
  rest = quotient(rest, ROW_TILES);
  part = modulo(rest, PARTS);
  batch = quotient(rest, PARTS);
}

OPERAND fetched_a[PREFETCH][SHARE_OF(A_LINES, A_VECTORS)];
OPERAND fetched_b[PREFETCH][SHARE_OF(B_LINES, B_VECTORS)];

#define FETCH(load, across, first, extent, step)                              \
  (across != 0 ? load(min(quotient(first, WIDTH) + vector, quotient(extent, WIDTH) - 1), step, line) \
               : load(min(first + line, extent - 1), step, vector))

void fetch(int stage, int step) {
  FOR_SHARE(A_LINES, A_VECTORS, fetched_a[stage][slot] = FETCH(load_a, A_ACROSS, first_row, ROWS, step))
  FOR_SHARE(B_LINES, B_VECTORS, fetched_b[stage][slot] = FETCH(load_b, B_ACROSS, first_column, COLUMNS, step))
}

// The tier's own.
void share_a(int line, int vector, OPERAND operand);
void share_b(int line, int vector, OPERAND operand);
void multiply_tiles();

void run_steps() {
  const int first_step = part * STEPS_IN_PART;
  const int steps = min(STEPS_IN_PART, STEPS - first_step);
  UNROLL(stage, PREFETCH) {
    if (stage < steps) fetch(stage, first_step + stage);
  }
  [[dont_unroll]] for (int done = 0; done < steps; done += PREFETCH) {
    UNROLL(stage, PREFETCH) {
      if (stage == 0 || done + stage < steps) {
        FOR_SHARE(A_LINES, A_VECTORS, share_a(line, vector, fetched_a[stage][slot]))
        FOR_SHARE(B_LINES, B_VECTORS, share_b(line, vector, fetched_b[stage][slot]))
        if (done + stage + PREFETCH < steps) fetch(stage, first_step + done + stage + PREFETCH);
        barrier();
        multiply_tiles();
        barrier();
      }
    }
  }
}
