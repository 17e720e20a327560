// LANES neighbouring threads take one row, in chunks of WIDTH elements, and go over it once for each stage and once
// more to store. What every pass needs of an element is loaded once and kept, if the row is short enough for that.
// Chunks and rows past the end repeat the last one and count for nothing, so that no branch holds a load back.
#include "prelude.glsl"
#include "lanes.glsl"

float[WIDTH] load(int row, int chunk) {
  float elements[WIDTH];
  @load@
  return elements;
}

// Every stage's terms. A caller takes one stage's, and the compiler drops the others.
float[STAGES][WIDTH] terms_of(int row, int chunk, float elements[WIDTH], float totals[STAGES]) {
  float terms[STAGES][WIDTH];
  @terms@
  return terms;
}

void store(int row, int chunk, float elements[WIDTH], float totals[STAGES], bool inside) {
  @store@
}

#if KEPT_CHUNKS
#define EACH_ROUND UNROLL(round, KEPT_CHUNKS)
#define ELEMENTS kept[round]
#define IS_INSIDE (CHUNKS % LANES == 0 || round * LANES + lane < CHUNKS)
#else
#define EACH_ROUND for (int round = 0; round * LANES < CHUNKS; ++round)
#define ELEMENTS load(row, CHUNK)
#define IS_INSIDE (round * LANES + lane < CHUNKS)
#endif
#define CHUNK (IS_INSIDE ? round * LANES + lane : CHUNKS - 1)

void main() {
  if (!enter()) return;
  const int lane = modulo(thread_index(), LANES);
  const int own_row = group_index() * (THREADS / LANES) + quotient(thread_index(), LANES);
  const int row = WHOLE_GROUPS != 0 ? own_row : min(own_row, ROWS - 1);

#if KEPT_CHUNKS
  float kept[KEPT_CHUNKS][WIDTH];
  EACH_ROUND kept[round] = load(row, CHUNK);
#endif
  float totals[STAGES];
  UNROLL(stage, STAGES) totals[stage] = 0.0;
  UNROLL(stage, STAGES) {
    const int reduction = REDUCTIONS >> 2 * stage & 3;
    const float identity = reduction == kMax ? -INFINITY : (reduction == kMin ? INFINITY : float(reduction == kProduct));
    float total = identity;
    EACH_ROUND {
      const float terms[STAGES][WIDTH] = terms_of(row, CHUNK, ELEMENTS, totals);
      float of_chunk = terms[stage][0];
      UNROLL(i, WIDTH - 1) of_chunk = combine(reduction, of_chunk, terms[stage][i + 1]);
      total = combine(reduction, total, IS_INSIDE ? of_chunk : identity);
    }
    totals[stage] = across_lanes(reduction, total);
  }
  EACH_ROUND store(row, CHUNK, ELEMENTS, totals, IS_INSIDE && row == own_row);
}
