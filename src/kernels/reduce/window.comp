// A thread takes a chunk of WIDTH outputs at each of NEIGHBOURS places, and goes over their windows a line at a time, so
// that it loads what they share once. The last block of places starts early enough to be whole, and so may store
// again what the block before it stores.
#include "prelude.glsl"

void main() {
  if (!enter()) return;
  const int thread = group_index() * THREADS + thread_index();
  const int chunk = modulo(thread, CHUNKS);
  const int first = min(modulo(quotient(thread, CHUNKS), BLOCKS) * NEIGHBOURS, EXTENT - NEIGHBOURS);
  const int outer = quotient(quotient(thread, CHUNKS), BLOCKS);
  if (outer >= OUTER) return;

  float totals[NEIGHBOURS * WIDTH];
  EACH(i, NEIGHBOURS * WIDTH) totals[i] = IDENTITY;
#if UNROLLED
  UNROLL(line, LINES) {
#else
  [[dont_unroll]] for (int line = 0; line < LINES; ++line) {
#endif
    @accumulate@
  }
  @store@
}
