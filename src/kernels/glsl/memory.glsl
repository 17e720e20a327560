// Loads and stores by address, and the encodings of the element types.
//
// load_N and store_N move item number `index` of N bits, in the low bits of a uvec4.

#define VIEWS(bits, type, bytes)                                                                                  \
  layout(buffer_reference, buffer_reference_align = bytes) restrict readonly buffer Source##bits { type items[]; }; \
  layout(buffer_reference, buffer_reference_align = bytes) restrict writeonly buffer Sink##bits { type items[]; };
VIEWS(8, uint8_t, 1)
VIEWS(16, uint16_t, 2)
VIEWS(32, uint, 4)
VIEWS(64, uvec2, 8)
VIEWS(128, uvec4, 16)

// A driver may compute an array's offsets in 32 bits.
#if WIDE_OFFSETS
#define ITEM(View, bytes, base, index) View(ADVANCED(base, index, bytes)).items[0]
#else
#define ITEM(View, bytes, base, index) View(base).items[uint(index)]
#endif

uvec4 load_8(uint64_t base, int index) { return uvec4(uint(ITEM(Source8, 1, base, index)), 0, 0, 0); }
uvec4 load_2(uint64_t base, int index) { return load_8(base, index >> 2) >> (index & 3) * 2; }
uvec4 load_4(uint64_t base, int index) { return load_8(base, index >> 1) >> (index & 1) * 4; }
uvec4 load_16(uint64_t base, int index) { return uvec4(uint(ITEM(Source16, 2, base, index)), 0, 0, 0); }
uvec4 load_32(uint64_t base, int index) { return uvec4(ITEM(Source32, 4, base, index), 0, 0, 0); }
uvec4 load_64(uint64_t base, int index) { return uvec4(ITEM(Source64, 8, base, index), 0, 0); }
uvec4 load_128(uint64_t base, int index) { return ITEM(Source128, 16, base, index); }

void store_8(uint64_t base, int index, uvec4 raw) { ITEM(Sink8, 1, base, index) = uint8_t(raw.x); }
void store_16(uint64_t base, int index, uvec4 raw) { ITEM(Sink16, 2, base, index) = uint16_t(raw.x); }
void store_32(uint64_t base, int index, uvec4 raw) { ITEM(Sink32, 4, base, index) = raw.x; }
void store_64(uint64_t base, int index, uvec4 raw) { ITEM(Sink64, 8, base, index) = raw.xy; }
void store_128(uint64_t base, int index, uvec4 raw) { ITEM(Sink128, 16, base, index) = raw; }

// Gives the condition, and tells the host if it is false where it matters.
bool require(bool condition, bool matters, uint64_t status, int message) {
  if (matters && !condition) store_32(status, 0, uvec4(message));
  return condition;
}

#define SMALL_INTEGER(name, type, bits)                                                    \
  type decode_##name(uvec4 raw, int lane) {                                                \
    return bitfieldExtract(type(raw[lane * bits / 32]), lane * bits % 32, bits);           \
  }                                                                                        \
  uint encode_##name(type x) { return bitfieldExtract(uint(x), 0, bits); }
SMALL_INTEGER(int2, int, 2)
SMALL_INTEGER(uint2, uint, 2)
SMALL_INTEGER(int4, int, 4)
SMALL_INTEGER(uint4, uint, 4)
SMALL_INTEGER(int8, int, 8)
SMALL_INTEGER(uint8, uint, 8)
SMALL_INTEGER(int16, int, 16)
SMALL_INTEGER(uint16, uint, 16)

vec2 unpack_halves(uint word) {
#if CONVERTS_HALVES
  return unpackHalf2x16(word);
#else
  // The device's own conversion may flush subnormals to zero. Their bits count units of 2^-24, and those of any other
  // value, taken so, come to no more than it.
  const uvec2 own = floatBitsToUint(unpackHalf2x16(word));
  const uvec2 counted = floatBitsToUint(vec2(uvec2(word, word >> 16) & 0x7FFFu) * (1.0 / 16777216.0));
  return uintBitsToFloat(max(own, counted | own & 0x80000000u));
#endif
}

bool decode_bool(uvec4 raw, int lane) { return decode_uint8(raw, lane) != 0u; }
int decode_int32(uvec4 raw, int lane) { return int(raw[lane]); }
uint decode_uint32(uvec4 raw, int lane) { return raw[lane]; }
uint64_t decode_uint64(uvec4 raw, int lane) { return WORDS_64(raw[2 * lane], raw[2 * lane + 1]); }
int64_t decode_int64(uvec4 raw, int lane) { return int64_t(decode_uint64(raw, lane)); }
float decode_float32(uvec4 raw, int lane) { return uintBitsToFloat(raw[lane]); }
float decode_float16(uvec4 raw, int lane) { return unpack_halves(raw[lane / 2])[lane % 2]; }
float decode_bfloat16(uvec4 raw, int lane) { return uintBitsToFloat(decode_uint16(raw, lane) << 16); }

uint encode_bool(bool x) { return uint(x); }
uint encode_int32(int x) { return uint(x); }
uint encode_uint32(uint x) { return x; }
uvec2 encode_uint64(uint64_t x) { return WORDS_OF(x); }
uvec2 encode_int64(int64_t x) { return WORDS_OF(x); }
uint encode_float32(float x) { return floatBitsToUint(x); }

#if USES_FLOAT64
double decode_float64(uvec4 raw, int lane) { return uint64BitsToDouble(decode_uint64(raw, lane)); }
uvec2 encode_float64(double x) { return unpackUint2x32(doubleBitsToUint64(x)); }
#endif

// Drops the `dropped` low bits, rounding to the nearest and ties to even.
uint shift_rounding(uint value, uint dropped) {
  return (value + (1u << (dropped - 1u)) - 1u + (value >> dropped & 1u)) >> dropped;
}

uint encode_bfloat16(float x) { return isnan(x) ? 0x7FC0u : shift_rounding(floatBitsToUint(x), 16u); }

// float16 by integer arithmetic, for devices whose own conversion may round in any direction, or flush.
uint encode_float16_exactly(float x) {
  const uint sign_bit = floatBitsToUint(x) >> 16 & 0x8000u;
  const uint magnitude = floatBitsToUint(x) & 0x7FFFFFFFu;
  const uint exponent = magnitude >> 23;
  if (magnitude > 0x7F800000u) return 0x7E00u;
  if (exponent > 112u) return sign_bit | min(shift_rounding(magnitude - (112u << 23), 13u), 0x7C00u);
  return sign_bit | shift_rounding(magnitude & 0x7FFFFFu | 0x800000u, min(126u - exponent, 31u));
}

uint pack_halves(float low, float high) {
#if CONVERTS_HALVES
  precise const f16vec2 halves = f16vec2(low, high);
  return packFloat2x16(halves);
#else
  return encode_float16_exactly(low) | encode_float16_exactly(high) << 16;
#endif
}

uint encode_float16(float x) { return pack_halves(x, 0.0); }

// A driver may drop a conversion that is at once undone, but it cannot see through integer arithmetic.
float round_to_float16(float x) { return unpack_halves(encode_float16_exactly(x)).x; }
float round_to_bfloat16(float x) { return uintBitsToFloat(encode_bfloat16(x) << 16); }
