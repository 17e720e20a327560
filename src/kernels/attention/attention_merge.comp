// Joins the parts that attention_decoding.comp left. kLanes neighbouring threads share one feature of one query, and each
// takes every kLanes-th part.
#include "prelude.glsl"
#include "attention_place.glsl"

const int kLanes = 8;

float left_at(int part, int item) { return uintBitsToFloat(load_32(WORKSPACE, PART_START(first_query, part) + item).x); }

void main() {
  if (!enter()) return;
  const int lane = modulo(thread_index(), kLanes);
  const int item = group_index() * (THREADS / kLanes) + quotient(thread_index(), kLanes);
  const int feature = modulo(item, VALUE_FEATURES);
  // Threads past the last line repeat it, since all must take part in the shuffles.
  const int line = min(quotient(item, VALUE_FEATURES), LINES - 1);
  batch = quotient(line, QUERIES);
  first_query = modulo(line, QUERIES);

  vec3 parts[PARTS / kLanes];
  float greatest = -INFINITY;
  UNROLL(i, PARTS / kLanes) {
    const int part = i * kLanes + lane;
    parts[i] = vec3(left_at(part, feature), left_at(part, VALUE_FEATURES), left_at(part, VALUE_FEATURES + 1));
    greatest = max(greatest, parts[i].y);
  }
  [[unroll]] for (int span = 1; span < kLanes; span *= 2) greatest = max(greatest, subgroupShuffleXor(greatest, span));
  vec2 sums = vec2(0.0);
  UNROLL(i, PARTS / kLanes) sums += mix(parts[i].xz * exp(parts[i].y - greatest), vec2(0.0), bvec2(parts[i].y == -INFINITY));
  [[unroll]] for (int span = 1; span < kLanes; span *= 2) sums += subgroupShuffleXor(sums, span);
  if (lane == 0 && item < LINES * VALUE_FEATURES) store(0, feature, float[1](sums.x), greatest, sums.y);
}
