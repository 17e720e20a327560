// Finds Z and E of one chunk of one head. The changes of the steps are T R, where T undoes what each step would retrieve
// of those before it: a triangular system, which a thread solves for one column.
#include "matrices.glsl"
#include "prelude.glsl"
#include "delta_chunks.glsl"

const int kDotPitch = FLOAT_PITCH(CHUNK);
// A decay below its exponential is as good as none, and sums of such stay exact enough.
const float kLeastLog = -40.0;

shared uvec4 tiles[kAfterLines + kLines * kDotPitch];
shared float logs[CHUNK];
shared float log_sums[CHUNK];
shared float rates[CHUNK];

// The decay and the rate. Past the last step they are 1 and 0.
vec2 load_gates(int head, int step) {
  vec2 gates;
  @gates@
  return gates;
}

float dot_at(int line, int step) { return uintBitsToFloat(tiles[kAfterLines + line * kDotPitch + step / 4][step % 4]); }

void main() {
  if (!enter()) return;
  const int head = quotient(group_index(), CHUNKS);
  const int chunk = modulo(group_index(), CHUNKS);
  FOR_SHARE(kLines, DEPTH / 8, tiles[line * kPitch + vector] = load_line(head, chunk, line, vector))
  for (int i = thread_index(); i < CHUNK; i += THREADS) {
    const vec2 gates = load_gates(head, chunk * CHUNK + i);
    logs[i] = gates.x < exp(kLeastLog) ? kLeastLog : log(gates.x);
    rates[i] = gates.y;
  }
  barrier();
  for (int i = thread_index(); i < CHUNK; i += THREADS) {
    float sum = 0.0;
    for (int j = 0; j <= i; ++j) sum += logs[j];
    log_sums[i] = sum;
    store_32(WORKSPACE, (group_index() * kRecord + kVectorsOfZ) * 4 + i, uvec4(floatBitsToUint(exp(sum))));
  }
  MULTIPLY(kLines, CHUNK, DEPTH, kAfterLines, false, coopMatLoad(a, tiles, ALONG(0, kPitch, row, depth), ROW_MAJOR),
           coopMatLoad(b, tiles, ALONG(0, kPitch, column, depth), COLUMN_MAJOR))
  barrier();

  // Each line's dot product with a key decays from that key's step to its own.
  for (int item = thread_index(); item < kLines * CHUNK / 4; item += THREADS) {
    const int line = quotient(item, CHUNK / 4);
    const int step = modulo(line, CHUNK);
    const int at = kAfterLines + line * kDotPitch + modulo(item, CHUNK / 4);
    vec4 dots = uintBitsToFloat(tiles[at]);
    EACH(i, 4) {
      const int earlier = modulo(item, CHUNK / 4) * 4 + i;
      dots[i] = earlier <= step ? dots[i] * exp(log_sums[step] - log_sums[earlier]) : 0.0;
    }
    tiles[at] = floatBitsToUint(dots);
  }
  barrier();

  for (int column = thread_index(); column < CHUNK; column += THREADS) {
    float changes[CHUNK];
    UNROLL(i, CHUNK) {
      float lacking = float(i == column);
#if RETRIEVES
      UNROLL(j, i) lacking -= dot_at(i, j) * changes[j];
#endif
      changes[i] = rates[i] * lacking;
    }
    UNROLL(vector, kLines / 8) {
      vec4 eight[2];
      EACH(e, 8) {
        const int line = vector * 8 + e;
        float z = 0.0;
        if (line < CHUNK) {
          z = exp(log_sums[CHUNK - 1] - log_sums[line % CHUNK]) * changes[line % CHUNK];
        } else {
          UNROLL(j, line % CHUNK + 1) z += dot_at(line, j) * changes[j];
        }
        eight[e / 4][e % 4] = z;
      }
      store_128(WORKSPACE, group_index() * kRecord + column * (kLines / 8) + vector, to_halves(eight[0], eight[1]));
    }
  }
}
