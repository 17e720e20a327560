// The passes that decide a product's precision, and how its weight is stored.
#include "pass_fixture.h"

namespace ortvk::passes {
namespace {

constexpr const char* kFloatLayer = R"(
%0: float32[9, 64] = input
%1: float32[64, 6] = constant
%2: float32[9, 64] = map | exp(%0[i0, i1])
%3: float32[9, 6] = product over [64] | %2[i0, i2] | %1[i2, i1] | local0
return %3)";

class Precision : public PassTest {
 protected:
  Precision() { settings.half_products = true; }
};

TEST_F(Precision, AnOperandThatNothingElseReadsIsStoredRounded) {
  EXPECT_EQ(after(kFloatLayer, choose_precision), R"(
%0: float32[9, 64] = input
%2: float16[9, 64] = map | exp(%0[i0, i1])
%1: float32[64, 6] = constant
%3: float32[9, 6] = product half over [64] | %2[i0, i2] | %1[i2, i1] | local0
return %3
)");
}

TEST_F(Precision, OneThatTheEpilogueReadsIsNot) {
  EXPECT_EQ(after(but(kFloatLayer, "local0", "add(local0, %2[i0, i1])"), choose_precision), R"(
%0: float32[9, 64] = input
%2: float32[9, 64] = map | exp(%0[i0, i1])
%1: float32[64, 6] = constant
%3: float32[9, 6] = product half over [64] | %2[i0, i2] | %1[i2, i1] | add(local0, %2[i0, i1])
return %3
)");
}

TEST_F(Precision, AShortSumIsLeftAlone) {
  expect_left_alone(but(kFloatLayer, "over [64]", "over [15]"), choose_precision);
}

TEST_F(Precision, Tf32LeavesEveryTensorAsItIs) {
  settings = {.tf32_products = true};
  EXPECT_EQ(after(kFloatLayer, choose_precision), but(after(kFloatLayer), "product", "product bits 11"));
}

using Packing = PassTest;

TEST_F(Packing, FreeRowsGetPairedLinesThatAGemvCanStream) {
  settings.paired_weights = true;
  EXPECT_EQ(after(R"(
%0: float16[s0, 64] = input
%1: float16[64, 6] = constant
%2: float16[s0, 6] = product half over [64] | %0[i0, i2] | %1[i2, i1] | local0
return %2)",
                  pack_weights, choose_formats),
            R"(
%0: float16[s0, 64] = input
%1: float16[64, 6] = constant
%3: float16[3, 2, 2, 32] = map | %1[32*i1 + i3, 2*i0 + i2]
%2: float16[s0, 6] = product half float16x8 paired over [64] | %0[i0, i2] | %3[div(i1, 2), div(i2, 32), mod(i1, 2), mod(i2, 32)] | local0
return %2
)");
}

TEST_F(Packing, AWeightIsLaidAlongTheSum) {
  EXPECT_EQ(after(kFloatLayer, pack_weights, choose_formats), R"(
%0: float32[9, 64] = input
%2: float32[9, 64] = map | exp(%0[i0, i1])
%1: float32[64, 6] = constant
%4: float32[6, 64] = map | %1[i1, i0]
%3: float32[9, 6] = product float32x4 over [64] | %2[i0, i2] | %4[i1, i2] | local0
return %3
)");
}

TEST_F(Packing, AnInputAndAWeightThatLiesSoAlreadyStay) {
  expect_left_alone(but(kFloatLayer, "constant", "input"), pack_weights);
  expect_left_alone(but(but(kFloatLayer, "[64, 6]", "[6, 64]"), "%1[i2, i1]", "%1[i1, i2]"), pack_weights);
}

using Formats = PassTest;

constexpr const char* kQuantizedLayer = R"(
%0: float32[s0, 64] = input
%1: int4[64, 6] = constant
%2: float16[2, 6] = constant
%3: float32[s0, 6] = product over [64] | %0[i0, i2] | dequantize(%1[i2, i1], 0, %2[div(i2, 32), i1]) | local0
return %3)";

TEST_F(Formats, CodesAndScalesAreLaidAlongTheSum) {
  EXPECT_EQ(after(kQuantizedLayer, choose_formats), R"(
%0: float32[s0, 64] = input
%1: int4[64, 6] = constant
%5: int4[6, 64] = map | %1[i1, i0]
%2: float16[2, 6] = constant
%4: float16[6, 2] = map | %2[i1, i0]
%3: float32[s0, 6] = product int4x16 over [64] | %0[i0, i2] | dequantize(%5[i1, i2], 0.000000, %4[i1, div(i2, 32)]) | local0
return %3
)");
}

TEST_F(Formats, ScalesThatChangeWithinALoadGiveNone) {
  expect_left_alone(but(kQuantizedLayer, "div(i2, 32)", "mod(i2, 2)"), choose_formats);
  expect_left_alone(but(kQuantizedLayer, "div(i2, 32)", "div(i2, 40)"), choose_formats);
}

TEST_F(Formats, FloatsAcrossTheSumHaveNone) { expect_left_alone(kFloatLayer, choose_formats); }

}  // namespace
}  // namespace ortvk::passes
