// A thread takes one of ITEMS, which are elements or updates. Where updates may collide, three dispatches clear a table
// of each element's last update, fill it, and store from it. An integer maximum is the same in any order.
#include "prelude.glsl"
#include "scatter_updates.glsl"

// In the order of Step.
#define CLEAR 0
#define CLAIM 1
#define STORE 2
#define EXACT 3

layout(buffer_reference, buffer_reference_align = 4) buffer Table { int items[]; };

void main() {
  if (!enter()) return;
  const int item = group_index() * THREADS + thread_index();
  if (item >= ITEMS) return;
#if STEP == CLEAR
  ITEM(Table, 4, WORKSPACE, item) = -1;
#elif STEP == CLAIM
  const int target = target_of(item);
  if (target >= 0) atomicMax(ITEM(Table, 4, WORKSPACE, target), item);
#elif STEP == STORE
  store(item, ITEM(Table, 4, WORKSPACE, item));
#else
  const int target = target_of(item);
  if (target >= 0) store(target, item);
#endif
}
