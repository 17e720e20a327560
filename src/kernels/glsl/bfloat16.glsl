// Cooperative matrices of bfloat16, in the place of those of matrices.glsl. The shader declares `tiles` before this file.
// Emulated, they run on any device that has matrices.
#undef MatrixA
#undef MatrixB

#if EMULATED_BFLOAT16
// Where a matrix lies: its first slot, its pitch, and whether a slot's terms belong to different lines.
#define MatrixA ivec3
#define MatrixB ivec3
#define LOAD_A(first, pitch, order) ivec3(first, pitch, order != ROW_MAJOR)
#define LOAD_B(first, pitch, order) ivec3(first, pitch, order == ROW_MAJOR)

shared float products[THREADS / SUBGROUP_SIZE * MATRIX_M * MATRIX_N];

float element_of(ivec3 matrix, int line, int term) {
  const ivec2 at = matrix.z != 0 ? ivec2(term, line) : ivec2(line, term);
  return decode_bfloat16(tiles[matrix.x + at.x * matrix.y + at.y / 8], at.y % 8);
}

MatrixC multiply_add(MatrixA a, MatrixB b, MatrixC sums) {
  const int first = int(gl_SubgroupID) * MATRIX_M * MATRIX_N;
  subgroupBarrier();
  for (int item = int(gl_SubgroupInvocationID); item < MATRIX_M * MATRIX_N; item += SUBGROUP_SIZE) {
    float sum = 0.0;
    for (int k = 0; k < MATRIX_K; ++k) sum += element_of(a, item / MATRIX_N, k) * element_of(b, item % MATRIX_N, k);
    products[first + item] = sum;
  }
  subgroupBarrier();
  MatrixC product;
  coopMatLoad(product, products, first, MATRIX_N, ROW_MAJOR);
  return sums + product;
}

#else
// glslang 15 has no bfloat16, so these are SPV_KHR_bfloat16's types and SPV_KHR_cooperative_matrix's instructions by
// number. It would take this type for float16 if it met it first, so only `main` may use them.
#define BFLOAT16 spirv_type(extensions = ["SPV_KHR_bfloat16"], capabilities = [5116, 5118], id = 22, 16, 0)
const uint kScope = gl_ScopeSubgroup, kM = MATRIX_M, kN = MATRIX_N, kK = MATRIX_K;
const uint kUseA = gl_MatrixUseA, kUseB = gl_MatrixUseB;
#define MatrixA spirv_type(id = 4456, BFLOAT16, kScope, kM, kK, kUseA)
#define MatrixB spirv_type(id = 4456, BFLOAT16, kScope, kK, kN, kUseB)

#define LOADER(Matrix, name)  \
  spirv_instruction(id = 4457) \
  Matrix name(spirv_by_reference uvec4 first, int order, int pitch, spirv_literal int access, int scope);
LOADER(MatrixA, load_matrix_a)
LOADER(MatrixB, load_matrix_b)
// MakePointerVisible and NonPrivatePointer.
#define SHARED_ACCESS 0x30, gl_ScopeWorkgroup
#define LOAD_A(first, pitch, order) load_matrix_a(tiles[first], order, pitch, SHARED_ACCESS)
#define LOAD_B(first, pitch, order) load_matrix_b(tiles[first], order, pitch, SHARED_ACCESS)

spirv_instruction(id = 4459) MatrixC multiply_add(MatrixA a, MatrixB b, MatrixC sums);

// A matrix from a thread's eight elements, in pairs.
#define BFLOAT16_PAIR spirv_type(id = 23, BFLOAT16, 2)
spirv_instruction(id = 124) BFLOAT16_PAIR as_pair(uint word);
spirv_instruction(id = 81) BFLOAT16 of_pair(BFLOAT16_PAIR pair, spirv_literal int index);
spirv_instruction(id = 80) MatrixB filled_with(BFLOAT16 element);
spirv_instruction(id = 82) MatrixB with_element(BFLOAT16 element, MatrixB matrix, spirv_literal int index);
#define WITH_PAIR(word, matrix, first) \
  with_element(of_pair(as_pair(word), 1), with_element(of_pair(as_pair(word), 0), matrix, first), first + 1)
#define OWN_B(words) \
  WITH_PAIR(words.w, WITH_PAIR(words.z, WITH_PAIR(words.y, WITH_PAIR(words.x, filled_with(of_pair(as_pair(0u), 0)), 0), 2), 4), 6)
#endif
