// Dot products of four bytes in a word, as OpSDot and OpSUDot.
#define DOT_PRODUCT(number) \
  spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019], id = number)
DOT_PRODUCT(4450) int signed_dot(uint a, uint b, spirv_literal int format);
DOT_PRODUCT(4452) int mixed_dot(uint signed_bytes, uint unsigned_bytes, spirv_literal int format);
