// What all attention shaders share: a workgroup's place, the keys that its queries see, and the online softmax's ends.
//
// A workgroup takes TILE_QUERIES queries of one batch. Each query keeps the greatest score so far and the sum of its
// weights relative to that. When the greatest score grows, that sum and the weighted values shrink to match.

int batch, first_query;
// The keys that any of the workgroup's queries sees.
int begin_key, end_key;

int first_key_of(int query) {
  int result = 0;
  @first_key@
  return result;
}

int end_key_of(int query) {
  int result = KEYS;
  @end_key@
  return result;
}

float sink_of(int query) {
  float result = 0.0;
  @sink@
  return result;
}

// Lines past the end repeat the last query, and are never stored.
int query_of(int line) { return min(first_query + line, QUERIES - 1); }
ivec2 range_of(int line) { return ivec2(first_key_of(query_of(line)), end_key_of(query_of(line))); }

// Late queries go first, since under a causal mask they have the most to do.
void find_place(int tile) {
  first_query = (QUERY_TILES - 1 - modulo(tile, QUERY_TILES)) * TILE_QUERIES;
  batch = quotient(tile, QUERY_TILES);
  begin_key = first_key_of(first_query);
  end_key = end_key_of(query_of(TILE_QUERIES - 1));
}

// Turns the dot products with SCORE_WIDTH neighbouring keys into scores.
void score_chunk(int query, int chunk, inout float scores[SCORE_WIDTH]) {
  @score@
}

// What weights are relative to. While all scores are minus infinity, the weights must be 0 and not NaN.
float reference_of(float greatest) { return greatest == -INFINITY ? 0.0 : greatest; }

void store_chunk(int query, int chunk, float totals[WIDTH]) {
  @store@
}

void store(int line, int chunk, float totals[WIDTH], float greatest, float weight_sum) {
#if HAS_SINK
  weight_sum += exp(sink_of(query_of(line)) - reference_of(greatest));
#endif
  const bool sees_nothing = ZERO_MASKED_ROWS != 0 ? weight_sum == 0.0 : KEYS == 0;
  const bool gives_zeros = sees_nothing || (ZERO_NAN_ROWS != 0 && !(weight_sum > 0.0));
  UNROLL(i, WIDTH) totals[i] = gives_zeros ? 0.0 : totals[i] * (1.0 / weight_sum);
  if (first_query + line < QUERIES && chunk * WIDTH < VALUE_FEATURES) store_chunk(first_query + line, chunk, totals);
}

// Where workgroups share the keys, each leaves for every query its totals, its greatest score and its sum of weights.
// If that score is minus infinity, the rest may be missing.
#define PART_START(query, part) (((batch * QUERIES + (query)) * PARTS + (part)) * (VALUE_FEATURES + 2))
