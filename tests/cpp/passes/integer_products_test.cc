#include "pass_fixture.h"

namespace ortvk::passes {
namespace {

class IntegerProducts : public PassTest {
 protected:
  IntegerProducts() { settings.byte_dots = gpu::ByteDots::kSigned; }
};

const char* const kDequantized = R"(
%0: uint8[s1, 64] = input
%1: int8[64, 8] = constant
%2: float32[8] = constant
%3: float32[s1, 64] = map | dequantize(%0[i0, i1], 120, 0.5)
%4: float32[64, 8] = map | dequantize(%1[i0, i1], 0, %2[i1])
%5: float32[s1, 8] = product over [64] | %3[i0, i2] | %4[i2, i1] | local0
return %5
)";

TEST_F(IntegerProducts, ScalesMoveToTheEpilogue) {
  EXPECT_EQ(after(kDequantized, recognize_integer_products), R"(
%2: float32[8] = constant
%1: int8[64, 8] = constant
%0: uint8[s1, 64] = input
%5: float32[s1, 8] = product over [64] | subtract(int32(%0[i0, i2]), 120) | int32(%1[i2, i1]) | multiply(float32(local0), multiply(0.500000, %2[i1]))
return %5
)");
}

TEST_F(IntegerProducts, ThoseThatAlmostMatchAreLeftAlone) {
  const std::string scale_along_the_sum = but(but(kDequantized, "%2[i1]", "%2[i0]"), "float32[8]", "float32[64]");
  for (const std::string& text : {scale_along_the_sum, but(kDequantized, "120", "120.5"),
                                  but(kDequantized, "120", "-1"), but(kDequantized, "uint8[", "uint16[")}) {
    expect_left_alone(text, recognize_integer_products);
  }
  settings.matrices = true;
  expect_left_alone(but(kDequantized, "product", "product half"), recognize_integer_products);
  settings.byte_dots = gpu::ByteDots::kNone;
  expect_left_alone(kDequantized, recognize_integer_products);
}

const char* const kBlocks = R"(
%0: float32[s1, 64] = input
%1: uint4[8, 64] = constant
%2: float32[8, 2] = constant
%3: float32[s1, 8] = product blocks 32 over [64] | %0[i0, i2] | dequantize(%1[i1, i2], 8, %2[i1, div(i2, 32)]) | local0
return %3
)";

TEST_F(IntegerProducts, ManyRowsAreRoundedToBytes) {
  EXPECT_EQ(after(kBlocks, choose_formats, quantize_activations), R"(
%0: float32[s1, 64] = input
%4: float32[s1, 2] = reduce max over [32] | abs(%0[i0, 32*i1 + i2]) | divide(local0, 127.000000)
%5: int8[s1, 64] = map | t9 = max(round_even(multiply(%0[i0, i1], reciprocal(%4[i0, div(i1, 32)]))), -127.000000); t12 = select(is_nan(multiply(%0[i0, i1], reciprocal(%4[i0, div(i1, 32)]))), 0.000000, min(t9, 127.000000)); int8(t12)
%2: float32[8, 2] = constant
%1: uint4[8, 64] = constant
%3: float32[s1, 8] = product in_blocks 32 over [64] | dequantize(%5[i0, i2], 0.000000, %4[i0, div(i2, 32)]) | dequantize(%1[i1, i2], 8.000000, %2[i1, div(i2, 32)]) | local0
return %3
)");
}

TEST_F(IntegerProducts, RowsThatMayNotOrNeedNotBeRoundedAreLeftAlone) {
  const auto expect_no_rounding = [&](const std::string& text) {
    EXPECT_EQ(after(text, choose_formats, quantize_activations), after(text, choose_formats));
  };
  expect_no_rounding(but(kBlocks, "blocks 32", ""));
  expect_no_rounding(but(kBlocks, "uint4", "uint8"));
  expect_no_rounding(but(kBlocks, ", 8, %2", ", 7.5, %2"));
  expect_no_rounding(but(but(kBlocks, "s1", "s0"), "s1", "s0"));
  settings.matrices = true;
  expect_no_rounding(but(kBlocks, "product", "product half"));
}

}  // namespace
}  // namespace ortvk::passes
