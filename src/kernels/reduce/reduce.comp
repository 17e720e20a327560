// A workgroup takes THREADS / LANES chunks of OUTPUT_WIDTH neighbouring outputs, and LANES threads share the terms of
// each. Those threads are neighbours if the terms are neighbours in memory, and otherwise the outputs' threads are.
// With PARTS above 1, that many workgroups share the terms too, and each stores its totals for a second dispatch.
#include "prelude.glsl"
#include "lanes.glsl"

const int kChunksInGroup = THREADS / LANES;

void accumulate(int chunk, int term, inout TOTAL totals[OUTPUT_WIDTH]) {
  @accumulate@
}

void store(int chunk, int part, TOTAL totals[OUTPUT_WIDTH]) {
  @store@
}

void main() {
  if (!enter()) return;
  const int thread = thread_index();
  const int lane = modulo(quotient(thread, LANE_STRIDE), LANES);
  const int part = modulo(group_index(), PARTS);
  const int chunk = quotient(group_index(), PARTS) * kChunksInGroup +
                    (LANE_STRIDE == 1 ? quotient(thread, LANES) : modulo(thread, LANE_STRIDE));

  TOTAL totals[OUTPUT_WIDTH];
  UNROLL(i, OUTPUT_WIDTH) totals[i] = IDENTITY;
  if (chunk < CHUNKS) {
#if UNROLLED
    UNROLL(round, (TERMS + LANES - 1) / LANES) {
      if (TERMS % LANES == 0 || round * LANES + lane < TERMS) accumulate(chunk, round * LANES + lane, totals);
    }
#else
    for (int term = part * LANES + lane; term < TERMS; term += PARTS * LANES) accumulate(chunk, term, totals);
#endif
  }
  UNROLL(i, OUTPUT_WIDTH) totals[i] = across_lanes(REDUCTION, totals[i]);
  if (chunk < CHUNKS && lane == 0) store(chunk, part, totals);
}
