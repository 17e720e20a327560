// Eight codes of 4 bits, as float16 weights.
//
// A code that is masked into the mantissa of 1024, or four bits further up into that of 64, adds itself to that number.
// Taking the number and the zero off again is exact, so two weights cost one mask and two float16 instructions.
uvec4 widen_codes(uint word, float zero, uint scale_bits) {
  uvec4 pairs;
#if CONVERTS_HALVES
  const f16vec2 offsets = f16vec2(1024.0, 64.0) + float16_t(zero);
  const f16vec2 scales = unpackFloat2x16(scale_bits).xx;
  const uvec2 doubled = uvec2(word & 0xFFFFu, word >> 16) * 0x10001u;
  EACH(i, 4) {
    precise const f16vec2 pair = (unpackFloat2x16(doubled[i / 2] >> i % 2 * 8 & 0x00F0000Fu | 0x54006400u) - offsets) * scales;
    pairs[i] = packFloat2x16(pair);
  }
#else
  EACH(i, 4) {
    const vec2 pair = (vec2(uvec2(word, word >> 4) >> i * 8 & 15u) - zero) * unpack_halves(scale_bits).x;
    pairs[i] = pack_halves(pair.x, pair.y);
  }
#endif
  return pairs;
}

// With its sign bit flipped, a signed code is an unsigned one that is greater by eight.
uvec4 widen_codes(uint word, float zero, uint scale_bits, bool is_signed) {
  return is_signed ? widen_codes(word ^ 0x88888888u, zero + 8.0, scale_bits) : widen_codes(word, zero, scale_bits);
}
