// One phase of one step of a recurrence. Pass 0 writes the initial states instead. Each pass reads one of the
// workspace's two copies of the states and writes the other.
//
// LANES threads share the terms of a chunk: one element in each of BLOCK neighbouring rows, which read the same
// weights. The first BLOCK of those threads then update a row each.
#include "prelude.glsl"
#include "lanes.glsl"

const int kChunksInGroup = THREADS / LANES;
const int kReductions[PHASES] = {REDUCTIONS};
const int kTotalCounts[PHASES] = {TOTAL_COUNTS};

TOTAL totals[BLOCK][MOST_TOTALS];
TOTAL row_totals[MOST_TOTALS];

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

void run_phase(int phase, int step, int copy, int chunk, int lane) {
  const TOTAL identities[PHASES] = {IDENTITIES};
  const int terms[PHASES] = {TERMS};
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

void main() {
  if (!enter()) return;
  const int thread = thread_index();
  const int lane = modulo(quotient(thread, LANE_STRIDE), LANES);
  const int chunk =
      group_index() * kChunksInGroup + (LANE_STRIDE == 1 ? quotient(thread, LANES) : modulo(thread, LANE_STRIDE));
  if (PASS == 0) {
    if (chunk < CHUNKS && lane < BLOCK) initialize(chunk, lane);
    return;
  }
  const int done = PASS - 1;
  [[unroll]] for (int phase = 0; phase < PHASES; ++phase) {
    if (phase == modulo(done, PHASES)) run_phase(phase, quotient(done, PHASES), done & 1, chunk, lane);
  }
}
