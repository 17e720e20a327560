// What both steps of a sort share: entries, their order, and the workspace that holds sorted runs of them.
//
// The workspace has two sides, which the merges go back and forth between. On each, a row has PITCH slots for each of
// its BLOCKS. A run starts at the first slot of the blocks that it came from, and is cut off after RANKS entries.

// A candidate and the first word of its key.
struct Entry {
  KEY key;
  int number;
};

KEY key_of(int row, int number, int word) {
  KEY key;
  @key@
  return key;
}

void store_rank(int row, int rank, int number) {
  @store@
}

// No two candidates are equal in this order. An entry whose number is no candidate's is padding.
bool precedes(int row, Entry a, Entry b) {
  if (a.key != b.key) return op_less(a.key, b.key);
#if HAS_MORE_WORDS
  if (max(a.number, b.number) < CANDIDATES) {
    for (int word = 1; word < WORDS; ++word) {
      const KEY of_a = key_of(row, a.number, word);
      const KEY of_b = key_of(row, b.number, word);
      if (of_a != of_b) return op_less(of_a, of_b);
    }
  }
#endif
  return a.number < b.number;
}

#if MERGES
uint64_t runs_of(int side, int row) {
  const uint64_t row_bytes = ADVANCED(uint64_t(0), BLOCKS * PITCH, ENTRY_BYTES);
  return op_add(WORKSPACE, op_multiply(WIDENED(uint64_t, uint(side) * uint(ROWS) + uint(row)), row_bytes));
}

Entry load_entry(uint64_t runs, int slot) {
#if ENTRY_BYTES == 8
  const uvec4 raw = load_64(runs, slot);
  return Entry(raw.x, int(raw.y));
#else
  const uvec4 raw = load_128(runs, slot);
  return Entry(WORDS_64(raw.x, raw.y), int(raw.z));
#endif
}

void store_entry(uint64_t runs, int slot, Entry entry) {
#if ENTRY_BYTES == 8
  store_64(runs, slot, uvec4(entry.key, entry.number, 0, 0));
#else
  store_128(runs, slot, uvec4(WORDS_OF(entry.key), entry.number, 0));
#endif
}
#endif
