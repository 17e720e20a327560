// One phase of one step of a recurrence, whose states lie in the workspace. Pass 0 writes the initial ones instead.
#include "prelude.glsl"
#include "recurrence_phases.glsl"

void main() {
  if (!enter()) return;
  const int chunk = group_index() * kChunksAtOnce + own_chunk();
  if (PASS == 0) {
    if (chunk < CHUNKS && own_lane() < BLOCK) initialize(chunk, own_lane());
    return;
  }
  const int done = PASS - 1;
  EACH(phase, PHASES) {
    if (phase == modulo(done, PHASES)) run_phase(phase, quotient(done, PHASES), done & 1, chunk);
  }
}
