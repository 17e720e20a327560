// The product in registers, of float16 pairs that stay packed until they are multiplied. The sums are float32.
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#include "prelude.glsl"
#define OPERAND uvec4
#include "gemm_tiles.glsl"

vec4 multiply_add(uint a, uvec4 b, vec4 sums) {
  const vec2 pair = vec2(unpackFloat2x16(a));
  EACH(i, 4) {
    const vec2 other = vec2(unpackFloat2x16(b[i]));
    sums[i] = fma(pair.y, other.y, fma(pair.x, other.x, sums[i]));
  }
  return sums;
}

#include "gemm_registers.glsl"
