// A workgroup sorts one block of a long row, or several short rows, with a bitonic network in shared memory. A block
// is padded to 2^BLOCK_BITS entries. Once runs are longer than the ranks that are wanted, their tails drop out, so a
// few ranks cost a few comparisons a candidate.
#include "prelude.glsl"
#include "sort_entries.glsl"

#define PADDING Entry(~KEY(0), 0x7FFFFFFF)

shared KEY keys[CAPACITY];
shared int numbers[CAPACITY];

int first_row;

int row_at(int place) { return first_row + (place >> BLOCK_BITS); }
int low_bits(int x, int bits) { return x & ((1 << bits) - 1); }

Entry entry_at(int place) { return Entry(keys[place], numbers[place]); }

void put(int place, Entry entry) {
  keys[place] = entry.key;
  numbers[place] = entry.number;
}

void order(int low, int high) {
  const Entry a = entry_at(low);
  const Entry b = entry_at(high);
  if (precedes(row_at(low), b, a)) {
    put(low, b);
    put(high, a);
  }
}

// Merges each two sorted runs of 2^run_bits entries, of which only the first 2^wanted_bits matter.
void merge_runs(int places, int run_bits, int wanted_bits) {
  const int merges = places >> (run_bits + 1);
  const int live_bits = min(run_bits, wanted_bits);
  barrier();
  // Each entry meets its mirror image, which leaves the lesser ones in the first run and both runs bitonic.
  for (int pair = thread_index(); pair < merges << live_bits; pair += THREADS) {
    const int first = pair >> live_bits << (run_bits + 1);
    order(first + low_bits(pair, live_bits), first + (1 << run_bits) + low_bits(~pair, live_bits));
  }
  const int pair_bits = min(run_bits, wanted_bits - 1);
  for (int stride_bits = live_bits - 1; stride_bits >= 0; --stride_bits) {
    barrier();
    for (int pair = thread_index(); pair < merges << pair_bits; pair += THREADS) {
      const int first = pair >> pair_bits << (run_bits + 1);
      const int low = first + 2 * low_bits(pair, pair_bits) - low_bits(pair, stride_bits);
      order(low, low + (1 << stride_bits));
    }
  }
}

void main() {
  if (!enter()) return;
  first_row = quotient(group_index(), BLOCKS) * ROWS_IN_GROUP;
  const int block = modulo(group_index(), BLOCKS);
  const int places = min(ROWS_IN_GROUP, ROWS - first_row) << BLOCK_BITS;

  for (int place = thread_index(); place < places; place += THREADS) {
    const int number = (block << BLOCK_BITS) + low_bits(place, BLOCK_BITS);
    const KEY key = key_of(row_at(place), min(number, CANDIDATES - 1), 0);
    put(place, number < CANDIDATES ? Entry(key, number) : PADDING);
  }
  const int wanted_bits = findMSB(RANKS - 1) + 1;
  for (int run_bits = 0; run_bits < BLOCK_BITS; ++run_bits) merge_runs(places, run_bits, wanted_bits);
  barrier();
  for (int place = thread_index(); place < places; place += THREADS) {
    const int rank = low_bits(place, BLOCK_BITS);
    if (rank >= RANKS) continue;
#if MERGES
    store_entry(runs_of(0, first_row), block * PITCH + rank, entry_at(place));
#else
    store_rank(row_at(place), rank, numbers[place]);
#endif
  }
}
