// Each pass merges every two neighbouring runs, and the last one stores the result. A thread yields STEP entries of a
// merged run: it finds by bisection how many of the entries before those come from each run, and goes on.
#include "prelude.glsl"
#include "sort_entries.glsl"

// The entries in the run that starts at `block` in this pass.
int run_length(int block) {
  return block < BLOCKS ? min(CANDIDATES - (block << BLOCK_BITS), min(1 << (BLOCK_BITS + PASS), RANKS)) : 0;
}

void main() {
  if (!enter()) return;
  const int item = group_index() * THREADS + thread_index();
  const int items_in_row = BLOCKS * PITCH / STEP;
  const int row = quotient(item, items_in_row);
  if (row >= ROWS) return;

  const int slot = modulo(item, items_in_row) * STEP;
  const int block_a = quotient(slot, PITCH) >> (PASS + 1) << (PASS + 1);
  const int block_b = block_a + (1 << PASS);
  const int length_a = run_length(block_a);
  const int length_b = run_length(block_b);
  const int start_a = block_a * PITCH;
  const int start_b = length_b > 0 ? block_b * PITCH : start_a;
  const int first = slot - start_a;
  const int end = min(first + STEP, min(length_a + length_b, RANKS));
  if (first >= end) return;

  const uint64_t source = runs_of(PASS & 1, row);
  int from_a = max(first - length_b, 0);
  for (int most = min(first, length_a); from_a < most;) {
    const int middle = from_a + (most - from_a) / 2;
    if (precedes(row, load_entry(source, start_a + middle), load_entry(source, start_b + first - 1 - middle))) {
      from_a = middle + 1;
    } else {
      most = middle;
    }
  }
  for (int rank = first; rank < end; ++rank) {
    const int from_b = rank - from_a;
    const Entry a = load_entry(source, start_a + min(from_a, length_a - 1));
    const Entry b = load_entry(source, start_b + max(min(from_b, length_b - 1), 0));
    const bool takes_a = from_b == length_b || (from_a < length_a && precedes(row, a, b));
    from_a += int(takes_a);
    if (PASS == PASSES - 1) {
      store_rank(row, rank, takes_a ? a.number : b.number);
    } else {
      store_entry(runs_of(~PASS & 1, row), start_a + rank, takes_a ? a : b);
    }
  }
}
