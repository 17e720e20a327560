// What every shader starts with: extensions, parameters, its place in the grid, and the libraries of fused expressions.
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_spirv_intrinsics : require
#if SUBGROUP_SIZE
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_KHR_shader_subgroup_shuffle : require
#endif
#if USES_FLOAT64
#extension GL_EXT_shader_explicit_arithmetic_types_float64 : require
#endif

#if KEEPS_FLOAT_SPECIALS
// SignedZeroInfNanPreserve for float32.
spirv_execution_mode(capabilities = [4466], 4461, 32);
#endif
#if KEEPS_DOUBLE_SPECIALS
spirv_execution_mode(capabilities = [4466], 4461, 64);
#endif
#if CONVERTS_HALVES
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
// DenormPreserve, SignedZeroInfNanPreserve and RoundingModeRTE for float16.
spirv_execution_mode(capabilities = [4464], 4459, 16);
spirv_execution_mode(capabilities = [4466], 4461, 16);
spirv_execution_mode(capabilities = [4467], 4462, 16);
#endif

// Arrays that such a loop indexes must be local to a function: NVIDIA keeps global ones in memory.
#define UNROLL(i, count) [[UNROLLING]] for (int i = 0; i < (count); ++i)
// Unrolled on every device, for the innermost arithmetic: a variable index moves an array from registers to memory.
#define EACH(i, count) [[unroll]] for (int i = 0; i < (count); ++i)

layout(local_size_x = THREADS) in;

#include "int64.glsl"

// Arrays of plain numbers would lend their strides to private arrays of the same length in glslang 15, which is invalid.
struct Wide { uint64_t bits; };
struct Narrow { int bits; };

struct Parameters {
  Wide addresses[BUFFER_COUNT];
#if WIDE_COUNT
  Wide wide[WIDE_COUNT];
#endif
#if NARROW_COUNT
  Narrow narrow[NARROW_COUNT];
#endif
};

#if !defined(SLICED) && 8 * (BUFFER_COUNT + WIDE_COUNT) + 4 * NARROW_COUNT <= PUSH_CONSTANT_BYTES
layout(push_constant) uniform Pushed { Parameters parameters; };
#else
layout(buffer_reference, buffer_reference_align = 8) restrict readonly buffer Spilled { Parameters values; };
#ifdef SLICED
layout(push_constant) uniform Pushed { Spilled spilled; int first_group; };
#else
layout(push_constant) uniform Pushed { Spilled spilled; };
#endif
#define parameters spilled.values
#endif

layout(buffer_reference, buffer_reference_align = 8) restrict readonly buffer TableEntry { uint64_t address; };

uint64_t buffers[BUFFER_COUNT];

// Workgroups are numbered along one line, which the host folds into two dimensions when it is too long for one.
int group_index() {
#ifdef SLICED
  return first_group + int(gl_WorkGroupID.x);
#else
  return int(gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x);
#endif
}

// Threads that are neighbours by this number share a subgroup.
int thread_index() {
#if SUBGROUP_SIZE
  return int(gl_SubgroupID * SUBGROUP_SIZE + gl_SubgroupInvocationID);
#else
  return int(gl_LocalInvocationIndex);
#endif
}

// Finds the buffers, and returns whether this workgroup has work. The address of a tensor that changes from run to
// run is odd, and leads to the table entry that holds the real one.
bool enter() {
  UNROLL(i, BUFFER_COUNT) {
    const uint64_t address = parameters.addresses[i].bits;
    buffers[i] = (uint(address) & 1u) == 0u ? address : TableEntry(address & WORDS_64(~1u, ~0u)).address;
  }
  return group_index() < GROUPS;
}

int quotient(int a, int b) { return int(uint(a) / uint(b)); }
int modulo(int a, int b) { return int(uint(a) % uint(b)); }
// A negative number is complemented before and after. A branch would keep the division from leaving a loop.
int floor_quotient(int a, int b) { return quotient(a ^ (a >> 31), b) ^ (a >> 31); }
int floor_modulo(int a, int b) { return a - floor_quotient(a, b) * b; }

#include "memory.glsl"
#include "integers.glsl"
#include "floats.glsl"
#if USES_FLOAT64
#include "doubles.glsl"
#endif
