// Joins the parts that attention_split.comp left. Each thread takes one feature of one query.
#include "prelude.glsl"
#include "attention_place.glsl"

float left_at(int part, int item) { return uintBitsToFloat(load_32(WORKSPACE, PART_START(first_query, part) + item).x); }

void main() {
  if (!enter()) return;
  const int item = group_index() * THREADS + thread_index();
  const int line = quotient(item, VALUE_FEATURES);
  const int feature = modulo(item, VALUE_FEATURES);
  if (line >= LINES) return;
  batch = quotient(line, QUERIES);
  first_query = modulo(line, QUERIES);

  vec3 parts[PARTS];
  UNROLL(part, PARTS) {
    parts[part] = vec3(left_at(part, feature), left_at(part, VALUE_FEATURES), left_at(part, VALUE_FEATURES + 1));
  }
  float greatest = -INFINITY;
  UNROLL(part, PARTS) greatest = max(greatest, parts[part].y);
  vec2 sums = vec2(0.0);
  UNROLL(part, PARTS) sums += parts[part].xz * exp(parts[part].y - reference_of(greatest));
  store(0, feature, float[1](sums.x), greatest, sums.y);
}
