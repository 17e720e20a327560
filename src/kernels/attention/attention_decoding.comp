// Attention for a few queries. PARTS workgroups divide the keys that the queries see. Within one, kLanes neighbouring
// threads share a key, eight features at a time, and keep a softmax of their own over every kSlots-th key. The slots
// are joined at the end: by shuffles within a subgroup, and then through shared memory.
#include "prelude.glsl"
#include "attention_place.glsl"

const int kLanes = 8;
const int kSlots = THREADS / kLanes;
const int kStep = kSlots * KEYS_AT_ONCE;
const int kKeyVectors = KEY_DEPTH / 8 / kLanes;
const int kValueVectors = VALUE_DEPTH / 8 / kLanes;
const int kSubgroups = THREADS / SUBGROUP_SIZE;

shared vec4 shared_queries[TILE_QUERIES][KEY_DEPTH / 4];
shared ivec2 shared_ranges[TILE_QUERIES];
shared float shared_sums[kSubgroups][TILE_QUERIES][VALUE_DEPTH];
shared vec2 shared_softmax[kSubgroups][TILE_QUERIES];

// A thread's part of one query's work.
struct Line {
  float sums[kValueVectors][8];
  float greatest;
  float weight_sum;
};

int own_vector(int v) { return v * kLanes + modulo(thread_index(), kLanes); }

void load_query(int line, int vector, out float operand[8]) {
  @query@
}

// An operand has a usual source, and for the keys that are not there, another.
bool is_usual_key(int line) {
  bool holds;
  @is_usual_key@
  return holds;
}

void load_key(int line, int vector, out float operand[8]) {
  @key@
}

void load_other_key(int line, int vector, inout float operand[8]) {
  @other_key@
}

bool is_usual_value(int line) {
  bool holds;
  @is_usual_value@
  return holds;
}

void load_value(int line, int vector, out float operand[8]) {
  @value@
}

void load_other_value(int line, int vector, inout float operand[8]) {
  @other_value@
}

void share_queries() {
  for (int item = thread_index(); item < TILE_QUERIES * KEY_DEPTH / 8; item += THREADS) {
    const int line = quotient(item, KEY_DEPTH / 8);
    const int vector = modulo(item, KEY_DEPTH / 8);
    float eight[8];
    load_query(query_of(line), vector, eight);
    UNROLL(i, 8) shared_queries[line][vector * 2 + i / 4][i % 4] = eight[i];
    if (vector == 0) shared_ranges[line] = range_of(line);
  }
  barrier();
}

// Takes KEYS_AT_ONCE keys, whose loads are all under way together, and in the first step with those of the queries.
// Keys past the end repeat the last, with no weight.
void take_keys(int step_start, inout Line lines[TILE_QUERIES]) {
  const int first = step_start + quotient(thread_index(), kLanes);
  float keys[KEYS_AT_ONCE][kKeyVectors][8];
  float values[KEYS_AT_ONCE][kValueVectors][8];
  UNROLL(k, KEYS_AT_ONCE) {
    const int key = min(first + k * kSlots, end_key - 1);
    UNROLL(v, kKeyVectors) load_key(key, own_vector(v), keys[k][v]);
    UNROLL(v, kValueVectors) load_value(key, own_vector(v), values[k][v]);
  }
  if (step_start == begin_key) share_queries();
  UNROLL(k, KEYS_AT_ONCE) {
    const int key = first + k * kSlots;
    if (key < end_key && !(is_usual_key(key) && is_usual_value(key))) {
      if (!is_usual_key(key)) UNROLL(v, kKeyVectors) load_other_key(key, own_vector(v), keys[k][v]);
      if (!is_usual_value(key)) UNROLL(v, kValueVectors) load_other_value(key, own_vector(v), values[k][v]);
    }
  }
  UNROLL(q, TILE_QUERIES) {
    float scores[KEYS_AT_ONCE];
    float greater = lines[q].greatest;
    UNROLL(k, KEYS_AT_ONCE) {
      float one[1] = {0.0};
      UNROLL(v, kKeyVectors) UNROLL(i, 8) one[0] += shared_queries[q][own_vector(v) * 2 + i / 4][i % 4] * keys[k][v][i];
      [[unroll]] for (int span = 1; span < kLanes; span *= 2) one[0] += subgroupShuffleXor(one[0], span);
      const int key = first + k * kSlots;
      const ivec2 range = shared_ranges[q];
      if (key < range.y) score_chunk(query_of(q), key, one);
      scores[k] = key < range.y && (RANGED == 0 || key >= range.x) ? one[0] : -INFINITY;
      greater = max(greater, scores[k]);
    }
    const float reference = reference_of(greater);
    const float factor = exp(lines[q].greatest - reference);
    lines[q].greatest = greater;
    lines[q].weight_sum *= factor;
    UNROLL(v, kValueVectors) UNROLL(i, 8) lines[q].sums[v][i] *= factor;
    UNROLL(k, KEYS_AT_ONCE) {
      const float weight = exp(scores[k] - reference);
      lines[q].weight_sum += weight;
      UNROLL(v, kValueVectors) UNROLL(i, 8) lines[q].sums[v][i] += weight * values[k][v][i];
    }
  }
}

float sum_of_slots(float x) {
  [[unroll]] for (int span = kLanes; span < SUBGROUP_SIZE; span *= 2) x += subgroupShuffleXor(x, span);
  return x;
}

void share_subgroup(Line lines[TILE_QUERIES]) {
  UNROLL(q, TILE_QUERIES) {
    float greater = lines[q].greatest;
    [[unroll]] for (int span = kLanes; span < SUBGROUP_SIZE; span *= 2) {
      greater = max(greater, subgroupShuffleXor(greater, span));
    }
    const float factor = exp(lines[q].greatest - reference_of(greater));
    const float weight_sum = sum_of_slots(lines[q].weight_sum * factor);
    if (gl_SubgroupInvocationID == 0) shared_softmax[gl_SubgroupID][q] = vec2(greater, weight_sum);
    UNROLL(v, kValueVectors) UNROLL(i, 8) {
      const float sum = sum_of_slots(lines[q].sums[v][i] * factor);
      if (gl_SubgroupInvocationID < kLanes) shared_sums[gl_SubgroupID][q][own_vector(v) * 8 + i] = sum;
    }
  }
}

#if PARTS > 1
void leave(int part, int line, int item, float value) {
  const int query = first_query + line;
  if (query < QUERIES) store_32(WORKSPACE, PART_START(query, part) + item, uvec4(floatBitsToUint(value)));
}
#endif

void finish(int part, int line, int feature) {
  float greater = -INFINITY;
  UNROLL(s, kSubgroups) greater = max(greater, shared_softmax[s][line].x);
  float total[1] = {0.0};
  float weight_sum = 0.0;
  UNROLL(s, kSubgroups) {
    const float factor = exp(shared_softmax[s][line].x - reference_of(greater));
    weight_sum += shared_softmax[s][line].y * factor;
    total[0] += shared_sums[s][line][feature] * factor;
  }
#if PARTS == 1
  store(line, feature, total, greater, weight_sum);
#else
  leave(part, line, feature, total[0]);
  if (feature == 0) {
    // The greatest score passes over NaN, which must not be lost with a part that seems to have no weight.
    leave(part, line, VALUE_FEATURES, isnan(weight_sum) ? 0.0 : greater);
    leave(part, line, VALUE_FEATURES + 1, weight_sum);
  }
#endif
}

void main() {
  if (!enter()) return;
  // Parts come last, as those at the end often have no keys.
  const int part = quotient(group_index(), GROUPS / PARTS);
  find_place(modulo(group_index(), GROUPS / PARTS));
  const int share = quotient(max(end_key - begin_key, 0) + kStep * PARTS - 1, kStep * PARTS) * kStep;
  begin_key += part * share;
  end_key = min(end_key, begin_key + share);
#if PARTS > 1
  if (begin_key >= end_key) {
    if (thread_index() < TILE_QUERIES) leave(part, thread_index(), VALUE_FEATURES, -INFINITY);
    return;
  }
#endif
  Line lines[TILE_QUERIES];
  UNROLL(q, TILE_QUERIES) {
    lines[q].greatest = -INFINITY;
    lines[q].weight_sum = 0.0;
    UNROLL(v, kValueVectors) UNROLL(i, 8) lines[q].sums[v][i] = 0.0;
  }
  [[dont_unroll]] for (int first = begin_key; first < end_key; first += kStep) take_keys(first, lines);
  share_subgroup(lines);
  barrier();
  UNROLL(round, (TILE_QUERIES * VALUE_FEATURES + THREADS - 1) / THREADS) {
    const int item = round * THREADS + thread_index();
    if (item < TILE_QUERIES * VALUE_FEATURES) finish(part, quotient(item, VALUE_FEATURES), modulo(item, VALUE_FEATURES));
  }
}
