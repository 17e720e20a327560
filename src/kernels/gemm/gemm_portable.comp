// The product in registers, of operands in its own type.
#include "prelude.glsl"
#define OPERAND TOTAL4
#include "gemm_tiles.glsl"

#define multiply_add(a, b, sums) ((sums) + (a) * (b))
#include "gemm_registers.glsl"
