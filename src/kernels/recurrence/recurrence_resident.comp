// STEPS_IN_PASS steps of a recurrence whose rows do not meet. A workgroup keeps its row of the states in shared memory,
// and hands it to the next pass through the workspace. A chunk is one of that row's elements.
#include "prelude.glsl"

shared TOTAL states[2][STATES][CHUNKS];
#include "recurrence_phases.glsl"

void restore(int chunk, int copy) {
  @restore@
}

void save(int chunk, int copy, int last) {
  @save@
}

void main() {
  if (!enter()) return;
  for (int chunk = thread_index(); chunk < CHUNKS; chunk += THREADS) {
    if (PASS == 0) {
      initialize(chunk, 0);
    } else {
      restore(chunk, PASS & 1);
    }
  }
  barrier();
  int copy = 0;
  const int end_step = min((PASS + 1) * STEPS_IN_PASS, STEPS);
  [[dont_unroll]] for (int step = PASS * STEPS_IN_PASS; step < end_step; ++step) {
    EACH(phase, PHASES) {
      [[dont_unroll]] for (int first = 0; first < CHUNKS; first += kChunksAtOnce) {
        run_phase(phase, step, copy, first + own_chunk());
      }
      copy ^= 1;
      barrier();
    }
  }
  for (int chunk = thread_index(); chunk < CHUNKS; chunk += THREADS) save(chunk, 1 - (PASS & 1), copy);
}
