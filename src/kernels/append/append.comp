// Each thread writes one chunk of neighbouring elements: of the whole result, or in place of the new ones alone.
#include "prelude.glsl"

// Returns the first new place of the chunk's run, if there is a journal to note it in.
int write_chunk(int chunk) {
  int first = 0;
  @chunk@
  return first;
}

void main() {
  if (!enter()) return;
  const int chunk = group_index() * THREADS + thread_index();
  if (chunk >= CHUNKS) return;
  const int first = write_chunk(chunk);
#ifdef JOURNAL
  if (modulo(chunk, CHUNKS_IN_RUN) == 0) store_32(JOURNAL, quotient(chunk, CHUNKS_IN_RUN), uvec4(first));
#endif
}
