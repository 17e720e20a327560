// Attention on matrices in quad order, where scores and weights never leave their registers. Each team takes
// MATRICES_DOWN x 16 queries, and a quad holds all the scores of its queries. KEY_DEPTH and VALUE_DEPTH are the numbers
// of features, rounded up to whole matrices.
#include "matrices.glsl"
#include "prelude.glsl"
#define OPERAND uvec4
#include "attention_operands.glsl"

const int kKeyPitch = HALF_PITCH(KEY_DEPTH);
const int kValuePitch = HALF_PITCH(VALUE_DEPTH);
const int kStartOfValues = TILE_KEYS * kKeyPitch;
const int kOwnQueries = 2 * MATRICES_DOWN;
const int kKeyMatrices = TILE_KEYS / 16;

// At first the queries pass through it.
shared uvec4 tiles[max(kStartOfValues + TILE_KEYS * kValuePitch, TILE_QUERIES * kKeyPitch)];
#include "quads.glsl"

int own_line(int query) { return (own_team() * kOwnQueries + query) * 8 + own_quad(); }

// Each 32 keys are shuffled in shared memory, so that a thread's eight scores are those of neighbours.
int line_of_key(int key) { return (key & ~30) | (key & 6) << 2 | (key & 24) >> 2; }

#define FETCH(first_key)                                                                      \
  FOR_SHARE(TILE_KEYS, KEY_DEPTH / 8, fetched_keys[slot] = key_at(first_key + line, vector)) \
  FOR_SHARE(TILE_KEYS, VALUE_DEPTH / 8, fetched_values[slot] = value_at(first_key + line, vector))

void main() {
  if (!enter()) return;
  find_place(group_index());
  uvec4 fetched_keys[SHARE_OF(TILE_KEYS, KEY_DEPTH / 8)];
  uvec4 fetched_values[SHARE_OF(TILE_KEYS, VALUE_DEPTH / 8)];
  if (LOADS_AHEAD != 0 && first_tile() < end_key) { FETCH(first_tile()) }
  FOR_SHARE(TILE_QUERIES, KEY_DEPTH / 8, tiles[line * kKeyPitch + vector] = query_at(line, vector))
  barrier();
  MatrixA queries[MATRICES_DOWN][KEY_DEPTH / 16];
  MatrixC sums[MATRICES_DOWN][VALUE_DEPTH / 16];
  UNROLL(i, MATRICES_DOWN) {
    const int first = (own_team() * MATRICES_DOWN + i) * 16 * kKeyPitch;
    UNROLL(k, KEY_DEPTH / 16) queries[i][k] = shared_a(first + k * 2, kKeyPitch);
    UNROLL(j, VALUE_DEPTH / 16) sums[i][j] = NO_SUMS;
  }
  ivec2 ranges[kOwnQueries];
  float greatest[kOwnQueries];
  float weight_sums[kOwnQueries];
  UNROLL(query, kOwnQueries) {
    ranges[query] = range_of(own_line(query));
    greatest[query] = -INFINITY;
    weight_sums[query] = 0.0;
  }

  [[dont_unroll]] for (int first_key = first_tile(); first_key < end_key; first_key += TILE_KEYS) {
    if (LOADS_AHEAD == 0) { FETCH(first_key) }
    barrier();
    FOR_SHARE(TILE_KEYS, KEY_DEPTH / 8, tiles[line_of_key(line) * kKeyPitch + vector] = fetched_keys[slot])
    FOR_SHARE(TILE_KEYS, VALUE_DEPTH / 8,
              tiles[kStartOfValues + line_of_key(line) * kValuePitch + vector] = fetched_values[slot])
    barrier();
    if (LOADS_AHEAD != 0 && first_key + TILE_KEYS < end_key) { FETCH(first_key + TILE_KEYS) }

    MatrixC dots[MATRICES_DOWN][kKeyMatrices];
    UNROLL(i, MATRICES_DOWN) UNROLL(j, kKeyMatrices) dots[i][j] = NO_SUMS;
    UNROLL(k, KEY_DEPTH / 16) UNROLL(j, kKeyMatrices) {
      const MatrixB keys = shared_b(j * 16 * kKeyPitch + k * 2, kKeyPitch, false);
      UNROLL(i, MATRICES_DOWN) dots[i][j] = multiply_add(queries[i][k], keys, dots[i][j]);
    }

    uvec4 weights[MATRICES_DOWN][kKeyMatrices];
    UNROLL(query, kOwnQueries) {
      const int i = query / 2;
      const int lower = query % 2;
      float scores[TILE_KEYS / 32][8];
      float greater = greatest[query];
      UNROLL(c, TILE_KEYS / 32) {
        float eight[8];
        EACH(e, 8) eight[e] = dots[i][2 * c + e / 4][lower * 4 + e % 4];
        score(own_line(query), ranges[query], quotient(first_key, 8) + c * 4 + place_in_quad(), eight);
        EACH(e, 8) scores[c][e] = eight[e];
        EACH(e, 8) greater = max(greater, eight[e]);
      }
      greater = max(greater, from_quad(greater, 1));
      greater = max(greater, from_quad(greater, 2));
      const float reference = reference_of(greater);
      const float factor = exp(greatest[query] - reference);
      greatest[query] = greater;
      weight_sums[query] *= factor;
      UNROLL(j, VALUE_DEPTH / 16) EACH(e, 4) sums[i][j][lower * 4 + e] *= factor;
      UNROLL(c, TILE_KEYS / 32) EACH(word, 4) {
        const vec2 two = exp(vec2(scores[c][2 * word], scores[c][2 * word + 1]) - reference);
        weight_sums[query] += two.x + two.y;
        weights[i][2 * c + word / 2][lower * 2 + word % 2] = pack_halves(two.x, two.y);
      }
    }

    UNROLL(k, kKeyMatrices) UNROLL(j, VALUE_DEPTH / 16) {
      const MatrixB values = shared_b(kStartOfValues + k * 16 * kValuePitch + j * 2, kValuePitch, true);
      UNROLL(i, MATRICES_DOWN) sums[i][j] = multiply_add(own_a(weights[i][k]), values, sums[i][j]);
    }
  }

  // Two threads swap a pair of totals each, which leaves both with four neighbours.
  const bool odd = modulo(place_in_quad(), 2) == 1;
  UNROLL(query, kOwnQueries) {
    float weight_sum = weight_sums[query] + from_quad(weight_sums[query], 1);
    weight_sum += from_quad(weight_sum, 2);
    UNROLL(j, VALUE_DEPTH / 16) {
      float totals[4];
      EACH(e, 2) {
        const float low = sums[query / 2][j][query % 2 * 4 + e];
        const float high = sums[query / 2][j][query % 2 * 4 + 2 + e];
        const float other = from_quad(odd ? low : high, 1);
        totals[e] = odd ? other : low;
        totals[2 + e] = odd ? high : other;
      }
      store(own_line(query), j * 4 + int(odd) * 2 + quotient(place_in_quad(), 2), totals, greatest[query], weight_sum);
    }
  }
}
