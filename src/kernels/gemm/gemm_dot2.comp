// The product in registers, of float16 pairs that one instruction multiplies and adds to a float32.
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#include "prelude.glsl"
#define OPERAND uvec4
#include "gemm_tiles.glsl"

// OpFDot2MixAcc32VALVE.
spirv_instruction(extensions = ["SPV_VALVE_mixed_float_dot_product"], capabilities = [6912], id = 6916)
float dot_add(f16vec2 a, f16vec2 b, float sum);

vec4 multiply_add(uint a, uvec4 b, vec4 sums) {
  EACH(i, 4) sums[i] = dot_add(unpackFloat2x16(a), unpackFloat2x16(b[i]), sums[i]);
  return sums;
}

#include "gemm_registers.glsl"
