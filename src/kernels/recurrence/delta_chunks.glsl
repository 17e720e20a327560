// What the two shaders of chunked linear attention share. A chunk is CHUNK steps, with one decay each for a whole head.
//
// With S the state before a chunk, K, Q and V its keys, queries and values, and E the decay up to each step:
//   R = V - E K S          what the state lacks, or just V for a rule that retrieves nothing
//   [U; O] = Z R           Z depends on neither S nor V, so all chunks' are found at once
//   results = E Q S + O,   and the next state is E[last] S + K' U.
// A tile has kLines lines: the chunk's keys, then as many of each of its queries.
#include "staging.glsl"

const int kSubgroups = THREADS / SUBGROUP_SIZE;
const int kLines = (1 + QUERIES) * CHUNK;
const int kPitch = HALF_PITCH(DEPTH);
const int kAfterLines = kLines * kPitch;
// A chunk's vectors in the workspace: Z, column by column in float16, and then E.
const int kVectorsOfZ = CHUNK * kLines / 8;
const int kRecord = kVectorsOfZ + CHUNK / 4;

// Eight features, which are zero past the last feature or step.
uvec4 load_key(int head, int step, int vector) {
  uvec4 operand;
  @key@
  return operand;
}

uvec4 load_query(int head, int step, int vector, int query) {
  uvec4 operand;
  @query@
  return operand;
}

uvec4 load_line(int head, int chunk, int line, int vector) {
  const int step = chunk * CHUNK + modulo(line, CHUNK);
  if (line < CHUNK) return load_key(head, step, vector);
  return load_query(head, step, vector, quotient(line, CHUNK) - 1);
}

// Where in `tiles` an operand's matrix starts, by whether its lines run along the depth.
#define ALONG(start, pitch, line, depth) (start) + (line) * (pitch) + (depth) / 8, pitch
#define ACROSS(start, pitch, line, depth) (start) + (depth) * (pitch) + (line) / 8, pitch

// Floats at `start` get the product of two tiles, or with `adds` gain it. The loads see `row`, `column` and `depth`.
#define MULTIPLY(rows, columns, terms, start, adds, load_a, load_b)                                     \
  UNROLL(round, ((rows) / MATRIX_M * ((columns) / MATRIX_N) + kSubgroups - 1) / kSubgroups) {           \
    const int number = round * kSubgroups + int(gl_SubgroupID);                                         \
    if (number < (rows) / MATRIX_M * ((columns) / MATRIX_N)) {                                          \
      const int row = quotient(number, (columns) / MATRIX_N) * MATRIX_M;                                \
      const int column = modulo(number, (columns) / MATRIX_N) * MATRIX_N;                               \
      const int first = (start) + row * FLOAT_PITCH(columns) + quotient(column, 4);                     \
      MatrixC sums = MatrixC(0.0);                                                                      \
      if (adds) coopMatLoad(sums, tiles, first, FLOAT_PITCH(columns), ROW_MAJOR);                       \
      UNROLL(k, (terms) / MATRIX_K) {                                                                   \
        const int depth = k * MATRIX_K;                                                                 \
        MatrixA a;                                                                                      \
        MatrixB b;                                                                                      \
        load_a;                                                                                         \
        load_b;                                                                                         \
        sums = coopMatMulAdd(a, b, sums);                                                               \
      }                                                                                                 \
      coopMatStore(sums, tiles, first, FLOAT_PITCH(columns), ROW_MAJOR);                                \
    }                                                                                                   \
  }

uvec4 to_halves(vec4 low, vec4 high) {
  return uvec4(pack_halves(low.x, low.y), pack_halves(low.z, low.w), pack_halves(high.x, high.y), pack_halves(high.z, high.w));
}
