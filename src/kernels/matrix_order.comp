// Loads matrices whose elements are their own numbers, and has each thread write out those that it was given.
#pragma use_vulkan_memory_model
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require

layout(local_size_x = THREADS) in;
layout(buffer_reference, buffer_reference_align = 4) writeonly buffer Numbers { int items[]; };
layout(push_constant) uniform Pushed { Numbers numbers; };

const int kShare = SIDE * SIDE / THREADS;

shared float16_t halves[SIDE * SIDE];
shared float floats[SIDE * SIDE];

#define REPORT(number, type, use, source, order)                                             \
  {                                                                                          \
    coopmat<type, gl_ScopeSubgroup, SIDE, SIDE, use> matrix;                                 \
    coopMatLoad(matrix, source, 0, SIDE, order);                                             \
    for (int i = 0; i < kShare; ++i) {                                                       \
      const uint entry = (number * THREADS + gl_SubgroupInvocationID) * kShare + i;          \
      numbers.items[entry] = matrix.length() == kShare ? int(matrix[i]) : -1;                \
    }                                                                                        \
  }

void main() {
  for (uint i = gl_LocalInvocationIndex; i < SIDE * SIDE; i += THREADS) {
    floats[i] = float(i);
    halves[i] = float16_t(float(i));
  }
  barrier();
  REPORT(0, float16_t, gl_MatrixUseA, halves, gl_CooperativeMatrixLayoutRowMajor)
  REPORT(1, float16_t, gl_MatrixUseB, halves, gl_CooperativeMatrixLayoutColumnMajor)
  REPORT(2, float, gl_MatrixUseAccumulator, floats, gl_CooperativeMatrixLayoutRowMajor)
}
