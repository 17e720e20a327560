// For few updates. A workgroup takes a TILE of elements, and goes through all the updates to find the last of each.
#include "prelude.glsl"
#include "scatter_updates.glsl"

shared int last[TILE];

void main() {
  if (!enter()) return;
  const int first = group_index() * TILE;
  const int count = min(TILE, ELEMENTS - first);
  for (int i = thread_index(); i < count; i += THREADS) last[i] = -1;
  barrier();
  for (int update = thread_index(); update < UPDATES; update += THREADS) {
    const int i = target_of(update) - first;
    if (i >= 0 && i < count) atomicMax(last[i], update);
  }
  barrier();
  for (int i = thread_index(); i < count; i += THREADS) store(first + i, last[i]);
}
