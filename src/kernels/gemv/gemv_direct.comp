// OWN_ROWS rows, 8 or 16, times OWN_COLUMNS columns of weights of 4 bits, on matrices in quad order. Neither operand
// passes through shared memory. The teams take turns along the depth, four chunks a step, and add up at the end. A sum
// may take its terms in any order, so a thread's chunk goes to four matrices as it is.
#include "matrices.glsl"
#include "prelude.glsl"
#include "codes.glsl"
#include "gemv_operands.glsl"

const int kTeams = THREADS / 32;
const int kMatrices = OWN_COLUMNS / 16;
const int kRowHalves = OWN_ROWS / 8;
const int kChunksAtOnce = STEPS_AT_ONCE * kTeams * 4;

shared float shares[kTeams][WEIGHTS][OWN_ROWS][OWN_COLUMNS + 2];
shared uvec4 tiles[1];  // Only for quads.glsl.
#include "quads.glsl"

// Zero past the depth.
void load_halves(int chunk, out uvec4 a[2]) {
  @halves@
}

void main() {
  if (!enter()) return;
  const int row_tiles = quotient(ROWS + OWN_ROWS - 1, OWN_ROWS);
  const int first_row = modulo(group_index(), row_tiles) * OWN_ROWS;
  const int first_column = quotient(group_index(), row_tiles) * OWN_COLUMNS;
  MatrixC sums[WEIGHTS][kMatrices];
  EACH(w, WEIGHTS) EACH(j, kMatrices) sums[w][j] = NO_SUMS;

  [[dont_unroll]] for (int first = 0; first < CHUNKS; first += kChunksAtOnce) {
    uvec2 codes[STEPS_AT_ONCE][2 * kMatrices][WEIGHTS];
    vec2 blocks[STEPS_AT_ONCE][2 * kMatrices][WEIGHTS];
    uvec4 a[STEPS_AT_ONCE][kRowHalves][2];
    UNROLL(s, STEPS_AT_ONCE) {
      const int wanted = first + (own_team() * STEPS_AT_ONCE + s) * 4 + place_in_quad();
      const int chunk = CHUNKS % kChunksAtOnce == 0 ? wanted : min(wanted, CHUNKS - 1);
      EACH(c, 2 * kMatrices) {
        const int own = first_column + c * 8 + own_quad();
        const int column = COLUMNS % OWN_COLUMNS == 0 ? own : min(own, COLUMNS - 1);
        EACH(w, WEIGHTS) codes[s][c][w] = load_codes(w, column, chunk).xy;
        load_blocks(column, chunk, blocks[s][c]);
        EACH(w, WEIGHTS) blocks[s][c][w].x = chunk == wanted ? blocks[s][c][w].x : 0.0;
      }
      EACH(r, kRowHalves) {
        row = min(first_row + r * 8 + own_quad(), ROWS - 1);
        load_halves(wanted, a[s][r]);
      }
    }
    UNROLL(s, STEPS_AT_ONCE) EACH(word, 2) EACH(w, WEIGHTS) EACH(j, kMatrices) {
      uvec4 b[2];
      EACH(c, 2) {
        const vec2 block = blocks[s][2 * j + c][w];
        b[c] = widen_codes(codes[s][2 * j + c][w][word], block.y + kBias, pack_halves(block.x, block.x));
      }
      const uvec4 upper = a[s][0][word];
      const uvec4 lower = a[s][kRowHalves - 1][word];
      sums[w][j] = multiply_add(own_a(uvec4(upper.xy, lower.xy)), own_b(uvec4(b[0].xy, b[1].xy)), sums[w][j]);
      sums[w][j] = multiply_add(own_a(uvec4(upper.zw, lower.zw)), own_b(uvec4(b[0].zw, b[1].zw)), sums[w][j]);
    }
  }

  EACH(w, WEIGHTS) EACH(j, kMatrices) EACH(i, 4 * kRowHalves) {
    shares[own_team()][w][i / 4 * 8 + own_quad()][j * 16 + i % 4 / 2 * 8 + place_in_quad() * 2 + i % 2] = sums[w][j][i];
  }
  barrier();
  for (int item = thread_index(); item < OWN_ROWS * OWN_COLUMNS; item += THREADS) {
    const int line = quotient(item, OWN_COLUMNS);
    const int place = modulo(item, OWN_COLUMNS);
    float totals[WEIGHTS + 1];
    EACH(w, WEIGHTS + 1) totals[w] = 0.0;
    EACH(w, WEIGHTS) UNROLL(team, kTeams) totals[w] += shares[team][w][line][place];
    row = first_row + line;
    if (row < ROWS && first_column + place < COLUMNS) store(first_column + place, totals);
  }
}
