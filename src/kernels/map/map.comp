// Each thread computes one chunk of neighbouring output elements. The chunk after the last whole one is what is left.
#include "prelude.glsl"

void compute_chunk(int chunk) {
  @chunk@
}

void compute_rest() {
  @rest@
}

void main() {
  if (!enter()) return;
  const int chunk = group_index() * THREADS + thread_index();
  if (chunk < CHUNKS) {
    compute_chunk(chunk);
  } else if (chunk == CHUNKS) {
    compute_rest();
  }
}
