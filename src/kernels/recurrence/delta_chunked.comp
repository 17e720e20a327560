// Takes TILE_COLUMNS columns of one head's state through all the chunks. The state stays float32 in registers, eight
// columns of a feature together. The next chunk's loads are under way during this one.
#include "matrices.glsl"
#include "prelude.glsl"
#include "delta_chunks.glsl"

const int kVectors = TILE_COLUMNS / 8;
const int kHalfPitch = HALF_PITCH(TILE_COLUMNS);
const int kFloatPitch = FLOAT_PITCH(TILE_COLUMNS);
const int kPitchOfZ = HALF_PITCH(kLines);
// After the lines: R, then U in its place; the rounded state, then Z in its place; and the products with those. The
// state's change then takes the place of the last two.
const int kStartOfR = kAfterLines;
const int kStartOfState = kStartOfR + CHUNK * kHalfPitch;
const int kStartOfProducts = kStartOfState + max(DEPTH * kHalfPitch, CHUNK * kPitchOfZ);

shared uvec4 tiles[max(kStartOfProducts + kLines * kFloatPitch, kStartOfState + DEPTH * kFloatPitch)];

// `eighth` counts columns by eight.
void load_state(int head, int feature, int eighth, out vec4 eight[2]) {
  @initial@
}

void store_state(int head, int feature, int eighth, vec4 eight[2]) {
  @store_state@
}

uvec4 load_value(int head, int step, int eighth) {
  uvec4 operand;
  @value@
  return operand;
}

void store_result(int head, int step, int eighth, int query, vec4 eight[2]) {
  @store_result@
}

float decay_to(int record, int step) { return uintBitsToFloat(load_32(WORKSPACE, (record + kVectorsOfZ) * 4 + step).x); }
vec4 floats_at(int start, int line, int vector, int second) {
  return uintBitsToFloat(tiles[start + line * kFloatPitch + 2 * vector + second]);
}

#define FETCH_LINES(chunk) FOR_SHARE(kLines, DEPTH / 8, lines[slot] = load_line(head, chunk, line, vector))
#define FETCH_REST(chunk) {                                                                                \
    const int record = (head * CHUNKS + chunk) * kRecord;                                                  \
    FOR_SHARE(CHUNK, kLines / 8, z[slot] = load_128(WORKSPACE, record + line * (kLines / 8) + vector))     \
    FOR_SHARE(kLines, kVectors, decays[slot] = decay_to(record, modulo(line, CHUNK)))                      \
    FOR_SHARE(CHUNK, kVectors, values[slot] = load_value(head, chunk * CHUNK + line, first + vector))      \
    next_decay = decay_to(record, CHUNK - 1);                                                              \
  }

void main() {
  if (!enter()) return;
  const int head = quotient(group_index(), COLUMN_TILES);
  const int first = modulo(group_index(), COLUMN_TILES) * kVectors;
  vec4 state[SHARE_OF(DEPTH, kVectors)][2];
  uvec4 lines[SHARE_OF(kLines, DEPTH / 8)];
  uvec4 z[SHARE_OF(CHUNK, kLines / 8)];
  uvec4 values[SHARE_OF(kLines, kVectors)];
  float decays[SHARE_OF(kLines, kVectors)];
  float next_decay;
  FOR_SHARE(DEPTH, kVectors, load_state(head, line, first + vector, state[slot]))
  FETCH_LINES(0)
  FETCH_REST(0)

  [[dont_unroll]] for (int chunk = 0; chunk < CHUNKS; ++chunk) {
    const int next = min(chunk + 1, CHUNKS - 1);
    FOR_SHARE(kLines, DEPTH / 8, tiles[line * kPitch + vector] = lines[slot])
    FOR_SHARE(DEPTH, kVectors, tiles[kStartOfState + line * kHalfPitch + vector] = to_halves(state[slot][0], state[slot][1]))
    FETCH_LINES(next)
    barrier();
    MULTIPLY(kLines, TILE_COLUMNS, DEPTH, kStartOfProducts, false,
             coopMatLoad(a, tiles, ALONG(0, kPitch, row, depth), ROW_MAJOR),
             coopMatLoad(b, tiles, ACROSS(kStartOfState, kHalfPitch, column, depth), ROW_MAJOR))
    barrier();

    // The keys' products become R, and leave zeros for U. The queries' decay.
    FOR_SHARE(CHUNK, kLines / 8, tiles[kStartOfState + line * kPitchOfZ + vector] = z[slot])
    FOR_SHARE(kLines, kVectors,
      vec4 eight[2];
      EACH(i, 2) eight[i] = decays[slot] * floats_at(kStartOfProducts, line, vector, i);
      if (line < CHUNK) {
        EACH(e, 8) eight[e / 4][e % 4] = decode_float16(values[slot], e) - (RETRIEVES != 0 ? eight[e / 4][e % 4] : 0.0);
        tiles[kStartOfR + line * kHalfPitch + vector] = to_halves(eight[0], eight[1]);
      }
      EACH(i, 2) tiles[kStartOfProducts + line * kFloatPitch + 2 * vector + i] = line < CHUNK ? uvec4(0) : floatBitsToUint(eight[i]))
    const float decay = next_decay;
    FETCH_REST(next)
    barrier();
    MULTIPLY(kLines, TILE_COLUMNS, CHUNK, kStartOfProducts, true,
             coopMatLoad(a, tiles, ACROSS(kStartOfState, kPitchOfZ, row, depth), COLUMN_MAJOR),
             coopMatLoad(b, tiles, ACROSS(kStartOfR, kHalfPitch, column, depth), ROW_MAJOR))
    barrier();

    FOR_SHARE(kLines, kVectors,
      vec4 eight[2];
      EACH(i, 2) eight[i] = floats_at(kStartOfProducts, line, vector, i);
      const int step = chunk * CHUNK + modulo(line, CHUNK);
      if (line < CHUNK) {
        tiles[kStartOfR + line * kHalfPitch + vector] = to_halves(eight[0], eight[1]);
      } else if (step < STEPS) {
        store_result(head, step, first + vector, quotient(line, CHUNK) - 1, eight);
      })
    barrier();
    MULTIPLY(DEPTH, TILE_COLUMNS, CHUNK, kStartOfState, false,
             coopMatLoad(a, tiles, ACROSS(0, kPitch, row, depth), COLUMN_MAJOR),
             coopMatLoad(b, tiles, ACROSS(kStartOfR, kHalfPitch, column, depth), ROW_MAJOR))
    barrier();
    FOR_SHARE(DEPTH, kVectors, EACH(i, 2) state[slot][i] = decay * state[slot][i] + floats_at(kStartOfState, line, vector, i))
    barrier();
  }
  FOR_SHARE(DEPTH, kVectors, if (line < FEATURES) store_state(head, line, first + vector, state[slot]))
}
