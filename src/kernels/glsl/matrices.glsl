// Cooperative matrices of the device's shape, and the tiles in shared memory that they are loaded from.
//
// A tile is an array of uvec4, each eight float16 values or four floats. Its lines are padded by one such vector, so
// that the lines of a matrix fall into different banks. This file comes before the prelude.
#pragma use_vulkan_memory_model
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require

#ifdef MATRIX_ELEMENT
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : require
#else
#define MATRIX_ELEMENT float16_t
#define MATRIX_TOTAL float
#endif

#define MatrixA coopmat<MATRIX_ELEMENT, gl_ScopeSubgroup, MATRIX_M, MATRIX_K, gl_MatrixUseA>
#define MatrixB coopmat<MATRIX_ELEMENT, gl_ScopeSubgroup, MATRIX_K, MATRIX_N, gl_MatrixUseB>
#define MatrixC coopmat<MATRIX_TOTAL, gl_ScopeSubgroup, MATRIX_M, MATRIX_N, gl_MatrixUseAccumulator>
#define ROW_MAJOR gl_CooperativeMatrixLayoutRowMajor
#define COLUMN_MAJOR gl_CooperativeMatrixLayoutColumnMajor

// Vectors from one line of a tile to the next.
#define HALF_PITCH(length) ((length) / 8 + 1)
#define FLOAT_PITCH(length) ((length) / 4 + 1)
