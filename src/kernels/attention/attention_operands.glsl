// What both tiers of attention share: a workgroup's place, its operands, and the steps of the online softmax.
//
// A workgroup takes TILE_QUERIES queries of one batch and goes over the keys TILE_KEYS at a time. Each query keeps
// the greatest score so far and the sum of its weights relative to that. When the greatest score grows, that sum and
// the weighted values shrink to match. Operands come in vectors of WIDTH features, padded with zeros.
#include "staging.glsl"

int batch, first_query;

void find_place() {
  first_query = modulo(group_index(), QUERY_TILES) * TILE_QUERIES;
  batch = quotient(group_index(), QUERY_TILES);
}

OPERAND load_query(int line, int vector) {
  OPERAND operand;
  @query@
  return operand;
}

OPERAND load_key(int line, int vector) {
  OPERAND operand;
  @key@
  return operand;
}

OPERAND load_value(int line, int vector) {
  OPERAND operand;
  @value@
  return operand;
}

// Lines past the end repeat the last one. Such queries are never stored, and such keys get no weight.
OPERAND query_at(int line, int vector) { return load_query(min(first_query + line, QUERIES - 1), vector); }
OPERAND key_at(int key, int vector) { return load_key(min(key, KEYS - 1), vector); }
OPERAND value_at(int key, int vector) { return key < KEYS ? load_value(key, vector) : OPERAND(0); }

// Turns the dot products with SCORE_WIDTH neighbouring keys into scores.
void score_chunk(int query, int chunk, inout float scores[SCORE_WIDTH]) {
  @score@
}

void score(int line, int chunk, inout float scores[SCORE_WIDTH]) {
  if (chunk * SCORE_WIDTH < KEYS) {
    score_chunk(min(first_query + line, QUERIES - 1), chunk, scores);
  } else {
    UNROLL(i, SCORE_WIDTH) scores[i] = -INFINITY;
  }
}

// What weights are relative to. While all scores are minus infinity, the weights must be 0 and not NaN.
float reference_of(float greatest) { return greatest == -INFINITY ? 0.0 : greatest; }

void store_chunk(int query, int chunk, float totals[WIDTH]) {
  @store@
}

void store(int line, int chunk, float totals[WIDTH], float weight_sum) {
  const bool gives_zeros = KEYS == 0 || (ZERO_NAN_ROWS != 0 && !(weight_sum > 0.0));
  UNROLL(i, WIDTH) totals[i] = gives_zeros ? 0.0 : totals[i] * (1.0 / weight_sum);
  if (first_query + line < QUERIES && chunk * WIDTH < VALUE_FEATURES) store_chunk(first_query + line, chunk, totals);
}
