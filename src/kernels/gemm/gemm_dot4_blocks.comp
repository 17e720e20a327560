// The product of signed bytes, four terms an instruction, where each row and column has a scale for each step.
#include "prelude.glsl"
#include "dots.glsl"
#define OPERAND uvec4
#include "gemm_tiles.glsl"

shared float row_scales[TILE_ROWS];
shared vec4 column_scales[TILE_COLUMNS / 4];

float scale_of_row(int line, int step) {
  float scale;
  @scale_A@
  return scale;
}

float scale_of_column(int line, int step) {
  float scale;
  @scale_B@
  return scale;
}

// The scales are read a step ahead, like the codes. There are no more rows or columns than threads.
vec2 next_scales;

void fetch_scales(int step) {
  const int row = min(first_row + modulo(thread_index(), TILE_ROWS), ROWS - 1);
  const int column = min(first_column + modulo(thread_index(), TILE_COLUMNS), COLUMNS - 1);
  next_scales = vec2(scale_of_row(row, min(step, STEPS - 1)), scale_of_column(column, min(step, STEPS - 1)));
}

void share_scales(int step) {
  const int line = thread_index();
  if (line < TILE_ROWS) row_scales[line] = next_scales.x;
  if (line < TILE_COLUMNS) column_scales[quotient(line, 4)][modulo(line, 4)] = next_scales.y;
  fetch_scales(step + 1);
}

#define BEGIN fetch_scales(part * STEPS_IN_PART);
#undef BEGIN_STEP
#define BEGIN_STEP(step) share_scales(step);
#define RUN4 ivec4
#define END_RUN(run, row, chunk) vec4(run) * (row_scales[row] * column_scales[chunk])

ivec4 multiply_add(uint a, uvec4 b, ivec4 run) {
  EACH(i, 4) run[i] += signed_dot(a, b[i], 0);
  return run;
}

#include "gemm_registers.glsl"
