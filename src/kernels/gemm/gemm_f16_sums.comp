// The product in registers, in float16 for the 32 terms of each step. One instruction serves two columns.
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#include "prelude.glsl"
#define OPERAND uvec4
#include "gemm_tiles.glsl"

#define RUN4 f16vec4
#define END_RUN(run, row, chunk) vec4(run)

f16vec4 multiply_add(uint a, uvec4 b, f16vec4 run) {
  const f16vec2 pair = unpackFloat2x16(a);
  // The first terms of two columns, and their second terms.
  const uvec2 firsts = b.xz & 0xFFFFu | b.yw << 16;
  const uvec2 seconds = b.xz >> 16 | b.yw & 0xFFFF0000u;
  const f16vec2 left = fma(pair.yy, unpackFloat2x16(seconds.x), fma(pair.xx, unpackFloat2x16(firsts.x), run.xy));
  const f16vec2 right = fma(pair.yy, unpackFloat2x16(seconds.y), fma(pair.xx, unpackFloat2x16(firsts.y), run.zw));
  return f16vec4(left, right);
}

#include "gemm_registers.glsl"
