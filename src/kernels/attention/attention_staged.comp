// Attention on cooperative matrices. Each subgroup takes MATRIX_M queries. Its scores go through a strip of shared
// memory, where kLanes threads take each query's; the weights, and the factors that rescale the totals, come back the
// same way. KEY_DEPTH and VALUE_DEPTH are the numbers of features, rounded up to whole matrices.
#include "matrices.glsl"
#include "prelude.glsl"
#define OPERAND uvec4
#include "attention_operands.glsl"

const int kLanes = SUBGROUP_SIZE / MATRIX_M;
const int kOwnChunks = TILE_KEYS / 8 / kLanes;
const int kKeyPitch = HALF_PITCH(KEY_DEPTH);
const int kValuePitch = HALF_PITCH(VALUE_DEPTH);
const int kScorePitch = FLOAT_PITCH(TILE_KEYS);
const int kWeightPitch = HALF_PITCH(TILE_KEYS);
const int kFactorPitch = FLOAT_PITCH(MATRIX_N);
const int kStartOfValues = TILE_KEYS * kKeyPitch;
const int kStartOfStrips = kStartOfValues + TILE_KEYS * kValuePitch;
const int kStripSize = MATRIX_M * max(kScorePitch, kWeightPitch + kFactorPitch);

const int kEndOfStrips = kStartOfStrips + THREADS / SUBGROUP_SIZE * kStripSize;
// With LEAN the queries stay here, and no loads run ahead. Otherwise they only pass through, before all else.
const int kStartOfQueries = LEAN * kEndOfStrips;

shared uvec4 tiles[max(kEndOfStrips, kStartOfQueries + TILE_QUERIES * kKeyPitch)];

#define QUERY_MATRICES MatrixA[KEY_DEPTH / MATRIX_K]
#define SUMS MatrixC[VALUE_DEPTH / MATRIX_N]

float greatest = -INFINITY;
float weight_sum = 0.0;
ivec2 range;

int strip() { return kStartOfStrips + int(gl_SubgroupID) * kStripSize; }
int own_row() { return modulo(int(gl_SubgroupInvocationID), MATRIX_M); }
int own_lane() { return quotient(int(gl_SubgroupInvocationID), MATRIX_M); }
int own_line() { return int(gl_SubgroupID) * MATRIX_M + own_row(); }

void read_chunk(int chunk, out float eight[8]) {
  UNROLL(four, 2) {
    const vec4 floats = uintBitsToFloat(tiles[strip() + own_row() * kScorePitch + chunk * 2 + four]);
    UNROLL(i, 4) eight[four * 4 + i] = floats[i];
  }
}

#define FETCH(first_key)                                                                      \
  FOR_SHARE(TILE_KEYS, KEY_DEPTH / 8, fetched_keys[slot] = key_at(first_key + line, vector)) \
  FOR_SHARE(TILE_KEYS, VALUE_DEPTH / 8, fetched_values[slot] = value_at(first_key + line, vector))

#define LOAD_QUERY(matrix, k) \
  coopMatLoad(matrix, tiles, kStartOfQueries + gl_SubgroupID * MATRIX_M * kKeyPitch + k * (MATRIX_K / 8), kKeyPitch, ROW_MAJOR)

void load_queries(out QUERY_MATRICES queries) {
  FOR_SHARE(TILE_QUERIES, KEY_DEPTH / 8, tiles[kStartOfQueries + line * kKeyPitch + vector] = query_at(line, vector))
  barrier();
#if !LEAN
  UNROLL(k, KEY_DEPTH / MATRIX_K) LOAD_QUERY(queries[k], k);
#endif
}

void compute_dots(QUERY_MATRICES queries) {
  UNROLL(j, TILE_KEYS / MATRIX_N) {
    MatrixC dots = MatrixC(0.0);
#if LEAN
    [[dont_unroll]] for (int k = 0; k < KEY_DEPTH / MATRIX_K; ++k) {
      MatrixA query;
      LOAD_QUERY(query, k);
#else
    UNROLL(k, KEY_DEPTH / MATRIX_K) {
      const MatrixA query = queries[k];
#endif
      MatrixB keys;
      coopMatLoad(keys, tiles, j * MATRIX_N * kKeyPitch + k * (MATRIX_K / 8), kKeyPitch, COLUMN_MAJOR);
      dots = coopMatMulAdd(query, keys, dots);
    }
    coopMatStore(dots, tiles, strip() + j * (MATRIX_N / 4), kScorePitch, ROW_MAJOR);
  }
}

// Replaces the strip's dot products by weights, followed by a matrix of the factors for the earlier totals.
void compute_weights(int first_key) {
  float scores[kOwnChunks][8];
  float greater = greatest;
  UNROLL(c, kOwnChunks) {
    const int chunk = c * kLanes + own_lane();
    read_chunk(chunk, scores[c]);
    score(own_line(), range, quotient(first_key, 8) + chunk, scores[c]);
    UNROLL(i, 8) greater = max(greater, scores[c][i]);
  }
  [[unroll]] for (int span = MATRIX_M; span < SUBGROUP_SIZE; span *= 2) {
    greater = max(greater, subgroupShuffleXor(greater, span));
  }
  const float reference = reference_of(greater);
  const float factor = exp(greatest - reference);
  greatest = greater;
  weight_sum *= factor;
  subgroupBarrier();
  UNROLL(c, kOwnChunks) {
    uvec4 halves;
    UNROLL(i, 4) {
      const vec2 weights = exp(vec2(scores[c][2 * i], scores[c][2 * i + 1]) - reference);
      weight_sum += weights.x + weights.y;
      halves[i] = pack_halves(weights.x, weights.y);
    }
    tiles[strip() + own_row() * kWeightPitch + c * kLanes + own_lane()] = halves;
  }
  for (int four = own_lane(); four < MATRIX_N / 4; four += kLanes) {
    tiles[strip() + MATRIX_M * kWeightPitch + own_row() * kFactorPitch + four] = uvec4(floatBitsToUint(factor));
  }
}

void add_values(inout SUMS sums) {
  MatrixC factors;
  coopMatLoad(factors, tiles, strip() + MATRIX_M * kWeightPitch, kFactorPitch, ROW_MAJOR);
  UNROLL(j, VALUE_DEPTH / MATRIX_N) sums[j] = sums[j] * factors;
  UNROLL(k, TILE_KEYS / MATRIX_K) {
    MatrixA weights;
    coopMatLoad(weights, tiles, strip() + k * (MATRIX_K / 8), kWeightPitch, ROW_MAJOR);
    UNROLL(j, VALUE_DEPTH / MATRIX_N) {
      MatrixB values;
      coopMatLoad(values, tiles, kStartOfValues + k * MATRIX_K * kValuePitch + j * (MATRIX_N / 8), kValuePitch, ROW_MAJOR);
      sums[j] = coopMatMulAdd(weights, values, sums[j]);
    }
  }
}

// The totals leave through the strip, as many features at a time as it held keys.
void store_totals(SUMS sums) {
  [[unroll]] for (int span = MATRIX_M; span < SUBGROUP_SIZE; span *= 2) weight_sum += subgroupShuffleXor(weight_sum, span);
  const int kInStrip = TILE_KEYS / MATRIX_N;
  [[unroll]] for (int first = 0; first < VALUE_DEPTH / MATRIX_N; first += kInStrip) {
    subgroupBarrier();
    UNROLL(j, min(kInStrip, VALUE_DEPTH / MATRIX_N - first)) {
      coopMatStore(sums[first + j], tiles, strip() + j * (MATRIX_N / 4), kScorePitch, ROW_MAJOR);
    }
    subgroupBarrier();
    UNROLL(c, kOwnChunks) {
      float totals[8];
      read_chunk(c * kLanes + own_lane(), totals);
      store(own_line(), first * (MATRIX_N / 8) + c * kLanes + own_lane(), totals, greatest, weight_sum);
    }
  }
}

void main() {
  if (!enter()) return;
  find_place(group_index());
  range = range_of(own_line());
  uvec4 fetched_keys[SHARE_OF(TILE_KEYS, KEY_DEPTH / 8)];
  uvec4 fetched_values[SHARE_OF(TILE_KEYS, VALUE_DEPTH / 8)];
  if (LEAN == 0 && first_tile() < end_key) { FETCH(first_tile()) }
  QUERY_MATRICES queries;
  load_queries(queries);
  SUMS sums;
  UNROLL(j, VALUE_DEPTH / MATRIX_N) sums[j] = MatrixC(0.0);

  [[dont_unroll]] for (int first_key = first_tile(); first_key < end_key; first_key += TILE_KEYS) {
    barrier();
#if LEAN
    FOR_SHARE(TILE_KEYS, KEY_DEPTH / 8, tiles[line * kKeyPitch + vector] = key_at(first_key + line, vector))
    FOR_SHARE(TILE_KEYS, VALUE_DEPTH / 8, tiles[kStartOfValues + line * kValuePitch + vector] = value_at(first_key + line, vector))
    barrier();
#else
    FOR_SHARE(TILE_KEYS, KEY_DEPTH / 8, tiles[line * kKeyPitch + vector] = fetched_keys[slot])
    FOR_SHARE(TILE_KEYS, VALUE_DEPTH / 8, tiles[kStartOfValues + line * kValuePitch + vector] = fetched_values[slot])
    barrier();
    if (first_key + TILE_KEYS < end_key) { FETCH(first_key + TILE_KEYS) }
#endif
    compute_dots(queries);
    subgroupBarrier();
    compute_weights(first_key);
    subgroupBarrier();
    add_values(sums);
  }
  barrier();
  store_totals(sums);
}
