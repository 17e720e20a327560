// Attention in registers. LANES neighbouring threads share OWN_QUERIES queries: each takes every LANES-th key for the
// scores, and then every LANES-th vector of features for the totals. Keys and values take turns in one tile.
#include "prelude.glsl"
#define OPERAND vec4
#include "attention_operands.glsl"
#define TOTAL float
#define LANE_STRIDE 1
#include "lanes.glsl"

const int kKeyVectors = KEY_DEPTH / 4;
const int kValueVectors = VALUE_DEPTH / 4;
const int kOwnKeys = TILE_KEYS / LANES;
const int kOwnVectors = (kValueVectors + LANES - 1) / LANES;

shared vec4 queries[TILE_QUERIES][kKeyVectors];
shared vec4 tile[TILE_KEYS][max(kKeyVectors, kValueVectors) | 1];
shared vec4 weights[TILE_QUERIES][TILE_KEYS / 4];

#define SUMS vec4[OWN_QUERIES][kOwnVectors]

int own_lane() { return modulo(thread_index(), LANES); }
int own_line(int q) { return quotient(thread_index(), LANES) * OWN_QUERIES + q; }

void compute_weights(int first_key, ivec2 ranges[OWN_QUERIES], inout SUMS sums, inout float greatest[OWN_QUERIES],
                     inout float weight_sums[OWN_QUERIES]) {
  float dots[OWN_QUERIES][kOwnKeys];
  UNROLL(q, OWN_QUERIES) UNROLL(k, kOwnKeys) dots[q][k] = 0.0;
  for (int vector = 0; vector < kKeyVectors; ++vector) {
    vec4 keys[kOwnKeys];
    UNROLL(k, kOwnKeys) keys[k] = tile[k * LANES + own_lane()][vector];
    UNROLL(q, OWN_QUERIES) {
      const vec4 query = queries[own_line(q)][vector];
      UNROLL(k, kOwnKeys) UNROLL(i, 4) dots[q][k] += query[i] * keys[k][i];
    }
  }
  UNROLL(q, OWN_QUERIES) {
    float greater = greatest[q];
    UNROLL(k, kOwnKeys) {
      float one[1] = {dots[q][k]};
      score(own_line(q), ranges[q], first_key + k * LANES + own_lane(), one);
      dots[q][k] = one[0];
      greater = max(greater, one[0]);
    }
    greater = across_lanes(kMax, greater);
    const float reference = reference_of(greater);
    const float factor = exp(greatest[q] - reference);
    greatest[q] = greater;
    weight_sums[q] *= factor;
    UNROLL(v, kOwnVectors) sums[q][v] *= factor;
    UNROLL(k, kOwnKeys) {
      const int key = k * LANES + own_lane();
      const float weight = exp(dots[q][k] - reference);
      weight_sums[q] += weight;
      weights[own_line(q)][quotient(key, 4)][modulo(key, 4)] = weight;
    }
  }
}

void add_values(inout SUMS sums) {
  for (int four = 0; four < TILE_KEYS / 4; ++four) {
    vec4 own_weights[OWN_QUERIES];
    UNROLL(q, OWN_QUERIES) own_weights[q] = weights[own_line(q)][four];
    UNROLL(i, 4) UNROLL(v, kOwnVectors) {
      const vec4 value = tile[four * 4 + i][min(v * LANES + own_lane(), kValueVectors - 1)];
      UNROLL(q, OWN_QUERIES) sums[q][v] += own_weights[q][i] * value;
    }
  }
}

void main() {
  if (!enter()) return;
  find_place(group_index());
  FOR_SHARE(TILE_QUERIES, kKeyVectors, queries[line][vector] = query_at(line, vector))
  SUMS sums;
  float greatest[OWN_QUERIES];
  float weight_sums[OWN_QUERIES];
  ivec2 ranges[OWN_QUERIES];
  UNROLL(q, OWN_QUERIES) {
    greatest[q] = -INFINITY;
    weight_sums[q] = 0.0;
    ranges[q] = range_of(own_line(q));
    UNROLL(v, kOwnVectors) sums[q][v] = vec4(0.0);
  }

  [[dont_unroll]] for (int first_key = first_tile(); first_key < end_key; first_key += TILE_KEYS) {
    FOR_SHARE(TILE_KEYS, kKeyVectors, tile[line][vector] = key_at(first_key + line, vector))
    vec4 values[SHARE_OF(TILE_KEYS, kValueVectors)];
    FOR_SHARE(TILE_KEYS, kValueVectors, values[slot] = value_at(first_key + line, vector))
    barrier();
    compute_weights(first_key, ranges, sums, greatest, weight_sums);
    barrier();
    FOR_SHARE(TILE_KEYS, kValueVectors, tile[line][vector] = values[slot])
    barrier();
    add_values(sums);
    barrier();
  }

  UNROLL(q, OWN_QUERIES) {
    const float weight_sum = across_lanes(kSum, weight_sums[q]);
    UNROLL(v, kOwnVectors) {
      const vec4 four = sums[q][v];
      store(own_line(q), v * LANES + own_lane(), float[4](four.x, four.y, four.z, four.w), greatest[q], weight_sum);
    }
  }
}
