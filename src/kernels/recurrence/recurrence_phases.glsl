// The phases of a recurrence's step. Each reads one of two copies of the states and writes the other.
//
// LANES threads share the terms of a chunk: one element in each of BLOCK neighbouring rows, which read the same
// weights. The first BLOCK of those threads then update a row each.
#include "lanes.glsl"

const int kChunksAtOnce = THREADS / LANES;
const int kReductions[PHASES] = {REDUCTIONS};
const int kTotalCounts[PHASES] = {TOTAL_COUNTS};

TOTAL totals[BLOCK][MOST_TOTALS];
TOTAL row_totals[MOST_TOTALS];

int own_lane() { return modulo(quotient(thread_index(), LANE_STRIDE), LANES); }
int own_chunk() { return LANE_STRIDE == 1 ? quotient(thread_index(), LANES) : modulo(thread_index(), LANE_STRIDE); }

void initialize(int chunk, int row) {
  @initialize@
}

void accumulate(int phase, int step, int copy, int chunk, int term) {
  if (phase == 0) {
    @accumulate0@
  } else if (phase == 1) {
    @accumulate1@
  } else {
    @accumulate2@
  }
}

void update(int phase, int step, int copy, int chunk, int row) {
  if (phase == 0) {
    @update0@
  } else if (phase == 1) {
    @update1@
  } else {
    @update2@
  }
}

void run_phase(int phase, int step, int copy, int chunk) {
  const TOTAL identities[PHASES] = {IDENTITIES};
  const int terms[PHASES] = {TERMS};
  const int lane = own_lane();
  UNROLL(row, BLOCK) UNROLL(i, MOST_TOTALS) totals[row][i] = identities[phase];
  if (chunk < CHUNKS) {
    for (int term = lane; term < terms[phase]; term += LANES) accumulate(phase, step, copy, chunk, term);
  }
  UNROLL(row, BLOCK) UNROLL(i, kTotalCounts[phase]) {
    const TOTAL total = across_lanes(kReductions[phase], totals[row][i]);
    if (row == 0 || row == lane) row_totals[i] = total;
  }
  if (chunk < CHUNKS && lane < BLOCK) update(phase, step, copy, chunk, lane);
}
