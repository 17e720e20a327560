// The operands of all GEMV shaders, and the way out for their totals.

const int kBias = SIGNED_CODES << (CODE_BITS - 1);

int row;
ivec2 starts = ivec2(0);

// Where the row's own matrix of each weight starts, in loads, if it has one.
void find_starts() {
  @starts@
}

void load_row(int chunk, out float a[WIDTH], inout float statistic) {
  @row@
}

// The scale and the zero of each weight's chunk.
void load_blocks(int column, int chunk, inout vec2 blocks[WEIGHTS]) {
  @blocks@
}

void store(int column, float totals[WEIGHTS + 1]) {
  @store@
}

uvec4 load_codes(int weight, int column, int chunk) {
  const uint64_t codes[WEIGHTS] = {CODES};
#if PAIRED_CHUNKS
  const int index = (column & ~1) * PITCH + (quotient(chunk, PAIRED_CHUNKS) + (column & 1)) * PAIRED_CHUNKS + chunk;
#else
  const int index = starts[weight] + column * PITCH + chunk;
#endif
#if CODE_BITS == 2
  const uvec4 raw = load_32(codes[weight], index);
#elif CODE_BITS == 4
  const uvec4 raw = load_64(codes[weight], index);
#else
  const uvec4 raw = load_128(codes[weight], index);
#endif
#if SIGNED_CODES
  // With its sign bit flipped, a code is an unsigned one that is greater by kBias.
  return raw ^ 0xFFFFFFFFu / ((1u << CODE_BITS) - 1u) << (CODE_BITS - 1);
#else
  return raw;
#endif
}
