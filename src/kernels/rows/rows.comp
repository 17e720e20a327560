// LANES neighbouring threads take one row, in chunks of WIDTH elements, and go over it once for each stage and once
// more to store. What every pass needs of an element is loaded once and kept, if the row is short enough for that.
#include "prelude.glsl"
#include "lanes.glsl"

float totals[STAGES];

void load(int row, int chunk, out float elements[WIDTH]) {
  @load@
}

// Every stage's terms. A caller takes one stage's, and the compiler drops the others.
void compute_terms(int row, int chunk, float elements[WIDTH], out float terms[STAGES][WIDTH]) {
  @terms@
}

void store(int row, int chunk, float elements[WIDTH]) {
  @store@
}

#if KEPT_CHUNKS
float kept[KEPT_CHUNKS][WIDTH];
#define EACH_CHUNK UNROLL(round, KEPT_CHUNKS)
#define ELEMENTS kept[round]
#else
float[WIDTH] loaded(int row, int chunk) {
  float elements[WIDTH];
  load(row, chunk, elements);
  return elements;
}
#define EACH_CHUNK for (int round = 0; round * LANES < CHUNKS; ++round)
#define ELEMENTS loaded(row, chunk)
#endif

void main() {
  if (!enter()) return;
  const int kReductions[STAGES] = {REDUCTIONS};
  const int lane = modulo(thread_index(), LANES);
  const int own_row = group_index() * (THREADS / LANES) + quotient(thread_index(), LANES);
  // Threads past the last row repeat it, since all must take part in the reductions.
  const int row = min(own_row, ROWS - 1);

#if KEPT_CHUNKS
  EACH_CHUNK load(row, min(round * LANES + lane, CHUNKS - 1), kept[round]);
#endif
  UNROLL(stage, STAGES) totals[stage] = 0.0;
  UNROLL(stage, STAGES) {
    const int reduction = kReductions[stage];
    float total = reduction == kMax ? -INFINITY : (reduction == kMin ? INFINITY : float(reduction == kProduct));
    EACH_CHUNK {
      const int chunk = round * LANES + lane;
      if (chunk < CHUNKS) {
        float terms[STAGES][WIDTH];
        compute_terms(row, chunk, ELEMENTS, terms);
        UNROLL(i, WIDTH) total = combine(reduction, total, terms[stage][i]);
      }
    }
    totals[stage] = across_lanes(reduction, total);
  }
  EACH_CHUNK {
    const int chunk = round * LANES + lane;
    if (chunk < CHUNKS && row == own_row) store(row, chunk, ELEMENTS);
  }
}
