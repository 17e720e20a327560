// The product in registers, in float16 for the 32 terms of each step. One instruction serves a word's two terms, which
// have a sum each.
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#include "prelude.glsl"
#define OPERAND uvec4
#include "gemm_tiles.glsl"

#define RUN4 uvec4
#define END_RUN(run, row, chunk) joined(run)

vec4 joined(uvec4 run) {
  vec4 sums;
  EACH(i, 4) sums[i] = float(unpackFloat2x16(run[i]).x + unpackFloat2x16(run[i]).y);
  return sums;
}

uvec4 multiply_add(uint a, uvec4 b, uvec4 run) {
  EACH(i, 4) run[i] = packFloat2x16(fma(unpackFloat2x16(a), unpackFloat2x16(b[i]), unpackFloat2x16(run[i])));
  return run;
}

#include "gemm_registers.glsl"
