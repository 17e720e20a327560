// The product of float16 on cooperative matrices.
#include "matrices.glsl"
#include "prelude.glsl"
#define OPERAND uvec4
#include "gemm_tiles.glsl"

#define TERMS_IN_SLOT 8
#define TOTALS_OF uintBitsToFloat
#define share_a(line, vector, operand) tiles[line * kPitchA + vector] = operand
#define share_b(line, vector, operand) tiles[kStartB + line * kPitchB + vector] = operand

#include "gemm_slots.glsl"
#include "gemm_matrices.glsl"
