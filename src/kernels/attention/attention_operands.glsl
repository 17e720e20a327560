// The operands of the tiled tiers, which go over the keys TILE_KEYS at a time. They come in vectors of WIDTH features,
// padded with zeros.
#include "staging.glsl"
#include "attention_place.glsl"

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

// Keys past the end repeat the last one and get no weight. A cache may hold anything there, even NaN.
OPERAND query_at(int line, int vector) { return load_query(query_of(line), vector); }
OPERAND key_at(int key, int vector) { return load_key(WHOLE_KEY_TILES != 0 ? key : min(key, end_key - 1), vector); }
OPERAND value_at(int key, int vector) {
  return WHOLE_KEY_TILES != 0 || key < end_key ? load_value(key, vector) : OPERAND(0);
}

// For a line that sees the keys in `range`. Chunks past the end repeat the last one: without a branch, the loads of a
// mask overlap.
void score(int line, ivec2 range, int chunk, inout float scores[SCORE_WIDTH]) {
  const bool whole_tiles = WHOLE_KEY_TILES != 0;
  score_chunk(query_of(line), whole_tiles ? chunk : min(chunk, quotient(end_key - 1, SCORE_WIDTH)), scores);
  EACH(i, SCORE_WIDTH) {
    const int key = chunk * SCORE_WIDTH + i;
    const bool seen = RANGED != 0 ? key >= range.x && key < range.y : whole_tiles || chunk * SCORE_WIDTH < KEYS;
    scores[i] = seen ? scores[i] : -INFINITY;
  }
}

int first_tile() { return begin_key - modulo(begin_key, TILE_KEYS); }
