// A line is the elements along the scanned axis. A workgroup takes THREADS / LANES lines, and walks them tile by tile
// with a carry. In a tile each of a line's LANES threads has a run of RUN neighbouring terms.
//
// With PARTS above 1, that many workgroups share a line. A first dispatch, with SUMMARISES, stores only what each part
// comes to. In the second, a part starts from the summaries of those before it.
#include "prelude.glsl"

// What some neighbouring terms come to, and whether the scan restarts among them.
struct Span {
  TOTAL total;
  bool restarts;
};

#define NOTHING Span(IDENTITY, false)

Span terms[RUN];
TOTAL totals[RUN];

Span join(Span a, Span b) {
  TOTAL total;
  @combine@
  return RESTARTS && b.restarts ? b : Span(total, RESTARTS && a.restarts);
}

void load_terms(int line, int run) {
  @load_terms@
}

void store_totals(int line, int run) {
  @store_totals@
}

Span load_summary(int line, int part) {
  Span summary = NOTHING;
  @load_summary@
  return summary;
}

void store_summary(int line, int part, Span summary) {
  @store_summary@
}

#if LANES > 1
shared Span spans[2][THREADS];
#endif

// Gives all that comes before this lane's span, and moves the carry past the last lane's.
Span scan_lanes(int lane, Span own, inout Span carry) {
  Span before = carry;
#if LANES > 1
  const int thread = thread_index();
  int side = 0;
  barrier();
  spans[side][thread] = own;
  for (int back = 1; back < LANES; back *= 2) {
    barrier();
    if (lane >= back) own = join(spans[side][thread - back * LANE_STRIDE], own);
    side ^= 1;
    spans[side][thread] = own;
  }
  barrier();
  if (lane > 0) before = join(carry, spans[side][thread - LANE_STRIDE]);
  own = spans[side][thread + (LANES - 1 - lane) * LANE_STRIDE];
#endif
  carry = join(carry, own);
  return before;
}

void main() {
  if (!enter()) return;
  const int thread = thread_index();
  const int lane = modulo(quotient(thread, LANE_STRIDE), LANES);
  const int part = modulo(group_index(), PARTS);
  const int line = quotient(group_index(), PARTS) * (THREADS / LANES) +
                   (LANE_STRIDE == 1 ? quotient(thread, LANES) : modulo(thread, LANE_STRIDE));

  Span carry = NOTHING;
#if SPLIT && !SUMMARISES
  for (int first = 0; first < part; first += LANES) {
    const bool present = line < LINES && first + lane < part;
    const Span summary = load_summary(min(line, LINES - 1), min(first + lane, part));
    scan_lanes(lane, present ? summary : NOTHING, carry);
  }
#endif
  for (int tile = part * TILES_IN_PART; tile < (part + 1) * TILES_IN_PART; ++tile) {
    const int run = tile * LANES + lane;
    const bool present = line < LINES && run < RUNS;
    UNROLL(i, RUN) terms[i] = NOTHING;
    if (present) load_terms(line, run);
    Span own = terms[0];
    UNROLL(i, RUN - 1) own = join(own, terms[i + 1]);
    Span running = scan_lanes(lane, own, carry);
#if !SUMMARISES
    UNROLL(i, RUN) {
      const TOTAL before = terms[i].restarts ? IDENTITY : running.total;
      running = join(running, terms[i]);
      totals[i] = EXCLUSIVE ? before : running.total;
    }
    // A lone thread keeps strictly to the order of the terms.
    if (LANES == 1) carry = running;
    if (present) store_totals(line, run);
#endif
  }
#if SUMMARISES
  if (line < LINES && lane == 0) store_summary(line, part, carry);
#endif
}
