// The passes that prepare what an attention reads: its projections and its masks.
#include "pass_fixture.h"

namespace ortvk::passes {
namespace {

using Projections = PassTest;

constexpr const char* kSelfAttention = R"(
%0: float32[9, 16] = input
%1: float32[8, 16] = constant
%2: float32[8, 16] = constant
%3: float32[8] = constant
%4: float32[8] = constant
%5: float32[9, 8] = product over [16] | %0[i0, i2] | %1[i1, i2] | add(local0, %3[i1])
%6: float32[9, 8] = product over [16] | %0[i0, i2] | %2[i1, i2] | add(local0, %4[i1])
%7: float32[9, 8] = attention over [9, 8] | %5[i0, i3] | %6[i2, i3] | %6[i2, i1] | local0 | local0
return %7)";

TEST_F(Projections, ThoseOfTheSameRowsBecomeOneProduct) {
  EXPECT_EQ(after(kSelfAttention, join_projections), R"(
%4: float32[8] = constant
%3: float32[8] = constant
%0: float32[9, 16] = input
%2: float32[8, 16] = constant
%1: float32[8, 16] = constant
%8: float32[16, 16] = map | select(-1*div(i0, 8) >= 0, %1[mod(i0, 8), i1 if -1*div(i0, 8) >= 0], %2[mod(i0, 8), i1 if div(i0, 8) + -1 >= 0])
%11: float32[9, 16] = product over [16] | %0[i0, i2] | %8[i1, i2] | add(local0, select(-1*div(i1, 8) >= 0, %3[mod(i1, 8)], %4[mod(i1, 8)]))
%7: float32[9, 8] = attention over [9, 8] | %11[i0, i3] | %11[i2, i3 + 8] | %11[i2, i1 + 8] | local0 | local0
return %7
)");
}

TEST_F(Projections, OthersAreLeftAlone) {
  expect_left_alone(but(kSelfAttention, "return", "return %6,"), join_projections);
  expect_left_alone(but(kSelfAttention, "%0[i0, i2] | %2", "%0[i0, 0] | %2"), join_projections);
  expect_left_alone(but(kSelfAttention, "%2: float32[8, 16] = constant", "%2: float32[8, 16] = input"),
                    join_projections);
  expect_left_alone(but(kSelfAttention, "%4[i1]", "%0[i0, i1]"), join_projections);
  expect_left_alone(but(but(kSelfAttention, "%1[i1, i2]", "%1[mod(i2, 8), i1]"), "%2[i1, i2]", "%2[mod(i2, 8), i1]"),
                    join_projections);
  settings.fusion = gpu::Fusion::kBasic;
  expect_left_alone(kSelfAttention, join_projections);
}

class Masks : public PassTest {
 protected:
  Masks() { settings.matrices = true; }
};

constexpr const char* kBiasedAttention = R"(
%0: float16[2, s1, 8] = input
%1: float16[s1, s1, 2] = input
%2: float16[s1, s1, 2] = map | negate(%1[i0, i1, i2])
%3: float16[2, s1, 8] = attention half over [s1, 8] | %0[i0, i1, i4] | %0[i0, i3, i4] | %0[i0, i3, i2] | add(local0, %2[i1, i3, i0]) | local0
return %3)";

TEST_F(Masks, ABiasIsLaidAlongTheKeysInWholeLoads) {
  EXPECT_EQ(after(kBiasedAttention, lay_masks), R"(
%1: float16[s1, s1, 2] = input
%4: float16[2, s1, 8*div(s1 + 7, 8)] = map | select(s1 + -1*i2 + -1 >= 0, negate(%1[i1, i2, i0 if s1 + -1*i2 + -1 >= 0]), 0.000000)
%0: float16[2, s1, 8] = input
%3: float16[2, s1, 8] = attention half over [s1, 8] | %0[i0, i1, i4] | %0[i0, i3, i4] | %0[i0, i3, i2] | add(local0, %4[i0, i1, i3]) | local0
return %3
)");
}

TEST_F(Masks, OneThatWouldNeedACopyIsLeftAlone) {
  expect_left_alone(but(kBiasedAttention, "return", "return %2,"), lay_masks);
  expect_left_alone(but(kBiasedAttention, "%2[i1, i3, i0]", "%1[i1, i3, i0]"), lay_masks);
  expect_left_alone(but(kBiasedAttention, "%2[i1, i3, i0]", "%2[i1, i1, i0]"), lay_masks);
  expect_left_alone(but(kBiasedAttention, "attention half", "attention"), lay_masks);
}

}  // namespace
}  // namespace ortvk::passes
