// The tiers of the product that stage both operands in shared memory: their tiles, and the steps over the depth.
//
// An operand is read in vectors of WIDTH elements, or of WIDTH words that each pack a few terms: along the depth, or if that is not how it lies in memory (ACROSS),
// along its rows or columns.
#include "staging.glsl"
#include "gemm_place.glsl"

#ifndef VECTOR_TERMS
#define VECTOR_TERMS WIDTH
#endif
#if A_ACROSS
#define A_LINES TILE_DEPTH
#define A_VECTORS (TILE_ROWS / WIDTH)
#else
#define A_LINES TILE_ROWS
#define A_VECTORS (TILE_DEPTH / VECTOR_TERMS)
#endif
#if B_ACROSS
#define B_LINES TILE_DEPTH
#define B_VECTORS (TILE_COLUMNS / WIDTH)
#else
#define B_LINES TILE_COLUMNS
#define B_VECTORS (TILE_DEPTH / VECTOR_TERMS)
#endif

// `outer` counts rows or columns and `inner` counts along the depth within the step, one of them in vectors.
OPERAND load_a(int outer, int step, int inner) {
  OPERAND operand;
  @load_A@
  return operand;
}

OPERAND load_b(int outer, int step, int inner) {
  OPERAND operand;
  @load_B@
  return operand;
}

#define LINE_OF(index, extent, whole) (whole != 0 ? (index) : min(index, (extent) - 1))
#define FETCH(load, across, first, extent, whole, step)                                                  \
  (across != 0 ? load(LINE_OF(quotient(first, WIDTH) + vector, quotient(extent, WIDTH), whole), step, line) \
               : load(LINE_OF(first + line, extent, whole), step, vector))
#define FETCH_STEP(a, b, step)                                                                           \
  FOR_SHARE(A_LINES, A_VECTORS, a[slot] = FETCH(load_a, A_ACROSS, first_row, ROWS, WHOLE_ROW_TILES, step)) \
  FOR_SHARE(B_LINES, B_VECTORS, b[slot] = FETCH(load_b, B_ACROSS, first_column, COLUMNS, WHOLE_COLUMN_TILES, step))

// The loop over the steps is made of macros, because NVIDIA's compiler copies arrays that pass through a function, and
// keeps arrays of stages in memory. A tier supplies share_a, share_b and MULTIPLY_TILES.

// Declares a stage's registers, and starts the loads of its first step.
#define START_STAGE(a, b, stage)           \
  OPERAND a[SHARE_OF(A_LINES, A_VECTORS)]; \
  OPERAND b[SHARE_OF(B_LINES, B_VECTORS)]; \
  FETCH_STEP(a, b, min(first_step + stage, last_step))

// Among a long run of multiply-adds in registers, loads that repeat the last step's cost less than the branch that
// would skip them. Compilers that need shorter runs would spill them.
#if defined(UNROLLED_WORDS) && UNROLLED_WORDS >= 16
#define FETCH_AHEAD(a, b, step) FETCH_STEP(a, b, min(step, last_step))
#else
#define FETCH_AHEAD(a, b, step) if (step <= last_step) { FETCH_STEP(a, b, step) }
#endif

#define BEGIN_STEP(step)

#define RUN_STEP(a, b, step)                                           \
  BEGIN_STEP(step)                                                     \
  FOR_SHARE(A_LINES, A_VECTORS, share_a(line, vector, a[slot]))        \
  FOR_SHARE(B_LINES, B_VECTORS, share_b(line, vector, widened(b[slot]))) \
  barrier();                                                           \
  FETCH_AHEAD(a, b, step + PREFETCH)                                   \
  MULTIPLY_TILES                                                       \
  barrier();
