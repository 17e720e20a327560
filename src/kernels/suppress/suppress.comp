// A workgroup takes one of a row's CHUNKS, with an element for each thread, and pass p settles chunk p of every row.
// In that pass all chunks from p on drop their elements that conflict with what chunk p - 1 kept. Chunk p then works
// out the conflicts within itself as a matrix of bits, which one thread walks in order.
#include "prelude.glsl"

const int kWords = THREADS / 32;

struct Chunk {
  uint alive[THREADS];  // Eligible, and in conflict with nothing that has been kept so far.
  uint kept[kWords];
  int count;  // Of those kept in this chunk and the ones before.
};
layout(buffer_reference, buffer_reference_align = 4, std430) buffer Chunks { Chunk chunks[]; };

shared uint alive_bits[kWords];
shared uint kept_bits[kWords];
shared uint conflict_bits[kWords][THREADS];

int most_kept() {
  int limit;
  @limit@
  return limit;
}

bool is_eligible(int row, int place) {
  bool eligible;
  @eligible@
  return eligible;
}

bool conflicts(int row, int place, int earlier) {
  bool conflict;
  @conflict@
  return conflict;
}

void store(int row, int place, bool kept) {
  @store@
}

// Those of `bits`, which stand for the elements from `first` on, that the element at `place` conflicts with.
uint conflicts_among(int row, int place, int first, uint bits) {
  uint found = 0u;
  for (; bits != 0u; bits &= bits - 1u) {
    if (conflicts(row, place, first + findLSB(bits))) found |= 1u << findLSB(bits);
  }
  return found;
}

// Keeps the chunk's elements in order, and returns the new count.
int walk(int count, int limit) {
  for (int word = 0; word < kWords; ++word) {
    for (uint bits = alive_bits[word]; bits != 0u && count < limit; bits &= bits - 1u) {
      const int element = word * 32 + findLSB(bits);
      uint clashes = 0u;
      UNROLL(i, kWords) clashes |= conflict_bits[i][element] & kept_bits[i];
      if (clashes != 0u) continue;
      kept_bits[word] |= 1u << findLSB(bits);
      ++count;
    }
  }
  return count;
}

void main() {
  if (!enter()) return;
  const int chunk = modulo(group_index(), CHUNKS);
  if (chunk < PASS) return;
  Chunks state = Chunks(WORKSPACE);
  const int row = quotient(group_index(), CHUNKS);
  const int settled = row * CHUNKS + max(PASS - 1, 0);
  const int thread = thread_index();
  const int place = min(chunk * THREADS + thread, LENGTH - 1);
  const bool exists = chunk * THREADS + thread < LENGTH;
  const int limit = most_kept();
  const int count = PASS == 0 ? 0 : state.chunks[settled].count;

  bool alive = exists && count < limit;
  if (PASS == 0) {
    alive = alive && is_eligible(row, place);
  } else {
    alive = alive && state.chunks[group_index()].alive[thread] != 0u;
    for (int word = 0; word < kWords && alive; ++word) {
      alive = conflicts_among(row, place, (PASS - 1) * THREADS + word * 32, state.chunks[settled].kept[word]) == 0u;
    }
  }
  if (chunk > PASS) {
    state.chunks[group_index()].alive[thread] = uint(alive);
    return;
  }

  const int own_word = thread / 32;
  const uint own_bit = 1u << (thread % 32);
  if (thread < kWords) alive_bits[thread] = kept_bits[thread] = 0u;
  barrier();
  if (alive) atomicOr(alive_bits[own_word], own_bit);
  barrier();
  for (int word = 0; word < kWords && alive; ++word) {
    const uint earlier = word < own_word ? ~0u : word == own_word ? own_bit - 1u : 0u;
    conflict_bits[word][thread] = conflicts_among(row, place, chunk * THREADS + word * 32, alive_bits[word] & earlier);
  }
  barrier();
  if (thread == 0) state.chunks[group_index()].count = walk(count, limit);
  barrier();
  if (thread < kWords) state.chunks[group_index()].kept[thread] = kept_bits[thread];
  if (exists) store(row, place, (kept_bits[own_word] & own_bit) != 0u);
}
