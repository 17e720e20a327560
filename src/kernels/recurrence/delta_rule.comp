// Linear attention, whose state stays in registers from step to step. Its columns do not depend on each other, so LANES
// threads take one, with OWN neighbouring features each. A pass takes STEPS_IN_PASS steps, and leaves the state in the
// workspace for the next.
#include "prelude.glsl"
#include "lanes.glsl"

float state[OWN];
float keys[OWN];
float decays[OWN];
float queries[OWN];
float value;
float rate;

void initialize(int head, int column, int lane) {
  @initialize@
}

void resume(int head, int column, int lane) {
  @resume@
}

void suspend(int head, int column, int lane) {
  @suspend@
}

void store_state(int head, int column, int lane) {
  @store_state@
}

void load_step(int head, int column, int lane, int step) {
  @load_step@
}

void load_query(int head, int lane, int step, int query) {
  @load_query@
}

void store_result(int head, int column, int step, int query, float total) {
  @store_result@
}

float times_state(float vector[OWN]) {
  float total = 0.0;
  UNROLL(i, OWN) total += vector[i] * state[i];
  return across_lanes(kSum, total);
}

void main() {
  if (!enter()) return;
  const int lane = modulo(thread_index(), LANES);
  const int head = quotient(group_index(), GROUPS_IN_HEAD);
  const int wanted = modulo(group_index(), GROUPS_IN_HEAD) * (THREADS / LANES) + quotient(thread_index(), LANES);
  const int column = min(wanted, COLUMNS - 1);
  if (PASS == 0) {
    initialize(head, column, lane);
  } else if (wanted == column) {
    resume(head, column, lane);
  } else {
    UNROLL(i, OWN) state[i] = 0.0;
  }

  const int end = min((PASS + 1) * STEPS_IN_PASS, STEPS);
  for (int step = PASS * STEPS_IN_PASS; step < end; ++step) {
    load_step(head, column, lane, step);
    UNROLL(i, OWN) state[i] *= decays[i];
#if RETRIEVES
    value = rate * (value - times_state(keys));
#endif
    // Features past the last stay zero, also where the value is infinite.
    UNROLL(i, OWN) if (OWN * LANES == FEATURES || lane * OWN + i < FEATURES) state[i] += keys[i] * value;
    UNROLL(query, QUERIES) {
      load_query(head, lane, step, query);
      const float total = times_state(queries);
      if (lane == 0 && wanted == column) store_result(head, column, step, query, total);
    }
  }

  if (wanted != column) return;
  if (end < STEPS) {
    suspend(head, column, lane);
  } else {
    store_state(head, column, lane);
  }
}
