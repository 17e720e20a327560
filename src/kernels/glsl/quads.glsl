// Cooperative matrices of 16 x 16 whose elements have known owners, so that they can be filled and read in registers.
//
// A team of 32 threads is eight quads. Quad q holds lines q and q + 8, where a line is a row of A or C or a column of
// B. Of each line, the quad's thread t holds the elements 2t, 2t + 1, 2t + 8 and 2t + 9. The shader declares `tiles`
// before this file. Emulated, the same order runs on any device, and all threads must then call these functions together.
// The terms are float16, or with BFLOAT16_QUADS bfloat16.

int own_team() { return quotient(thread_index(), 32); }
int own_quad() { return quotient(modulo(thread_index(), 32), 4); }
int place_in_quad() { return modulo(thread_index(), 4); }

#if EMULATED_QUADS
#undef MatrixA
#undef MatrixB
#undef MatrixC
#define MatrixA float[8]
#define MatrixB float[8]
#define MatrixC float[8]
#define NO_SUMS float[8](0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
#define HALF float

#ifdef BFLOAT16_QUADS
#define decode_term decode_bfloat16
#define pack_terms(low, high) (encode_bfloat16(low) | encode_bfloat16(high) << 16)
#else
#define decode_term decode_float16
#define pack_terms pack_halves
#endif

shared uvec4 exchanged[2][THREADS];

int line_of_element(int i) { return own_quad() + i / 4 * 8; }
int place_of_element(int i) { return place_in_quad() * 2 + i % 2 + i % 4 / 2 * 8; }

float[8] shared_lines(int first, int pitch, bool across) {
  float matrix[8];
  for (int i = 0; i < 8; ++i) {
    const int line = across ? place_of_element(i) : line_of_element(i);
    const int place = across ? line_of_element(i) : place_of_element(i);
    matrix[i] = decode_term(tiles[first + line * pitch + place / 8], place % 8);
  }
  return matrix;
}
#define shared_a(first, pitch) shared_lines(first, pitch, false)
#define shared_b shared_lines

MatrixC multiply_add(MatrixA a, MatrixB b, MatrixC sums) {
  barrier();
  EACH(i, 4) exchanged[0][thread_index()][i] = pack_terms(a[2 * i], a[2 * i + 1]);
  EACH(i, 4) exchanged[1][thread_index()][i] = pack_terms(b[2 * i], b[2 * i + 1]);
  barrier();
  for (int i = 0; i < 8; ++i) {
    const int row = line_of_element(i);
    const int column = place_of_element(i);
    for (int k = 0; k < 16; ++k) {
      const int owner = own_team() * 32 + k / 4;
      sums[i] += decode_term(exchanged[0][owner + row % 8 * 4], row / 8 * 4 + k % 4) *
                 decode_term(exchanged[1][owner + column % 8 * 4], column / 8 * 4 + k % 4);
    }
  }
  return sums;
}

float from_quad(float value, int flipped) {
  barrier();
  exchanged[0][thread_index()].x = floatBitsToUint(value);
  barrier();
  return uintBitsToFloat(exchanged[0][thread_index() ^ flipped].x);
}

vec2 halves_of(uint word) { return vec2(decode_term(uvec4(word), 0), decode_term(uvec4(word), 1)); }

#elif defined(BFLOAT16_QUADS)
#include "bfloat16.glsl"
#define NO_SUMS MatrixC(0.0)
#define shared_a(first, pitch) LOAD_A(first, pitch, ROW_MAJOR)
#define own_b OWN_B

#else
#define NO_SUMS MatrixC(0.0)
#define HALF float16_t

MatrixA shared_a(int first, int pitch) {
  MatrixA a;
  coopMatLoad(a, tiles, first, pitch, ROW_MAJOR);
  return a;
}

// With `across`, the tile's lines run across the matrix's.
MatrixB shared_b(int first, int pitch, bool across) {
  MatrixB b;
  if (across) {
    coopMatLoad(b, tiles, first, pitch, ROW_MAJOR);
  } else {
    coopMatLoad(b, tiles, first, pitch, COLUMN_MAJOR);
  }
  return b;
}

#define multiply_add coopMatMulAdd
// The value of the thread whose place in the quad differs in the bits `flipped`.
#define from_quad subgroupShuffleXor
#define halves_of unpackFloat2x16
#endif

#ifndef own_b
// From a thread's eight elements, in pairs.
#define FROM_WORDS(Matrix, name)                                    \
  Matrix name(uvec4 words) {                                        \
    Matrix matrix;                                                  \
    EACH(i, 8) matrix[i] = HALF(halves_of(words[i / 2])[i % 2]);    \
    return matrix;                                                  \
  }
FROM_WORDS(MatrixA, own_a)
FROM_WORDS(MatrixB, own_b)
#endif
