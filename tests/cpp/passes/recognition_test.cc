// The passes that find rows and attention, and the one that spells attention out.
#include "pass_fixture.h"

namespace ortvk::passes {
namespace {

using Rows = PassTest;

constexpr const char* kCentring = R"(
%0: float32[4, 8] = input
%1: float32[4] = reduce sum over [8] | %0[i0, i1] | multiply(local0, 0.125)
%2: float32[4, 8] = map | subtract(%0[i0, i1], %1[i0])
return %2)";

TEST_F(Rows, AReductionJoinsTheMapOfItsRow) {
  EXPECT_EQ(after(kCentring, recognize_rows), R"(
%0: float32[4, 8] = input
%2: float32[4, 8] = rows 1 sum | %0[i0, i1] | subtract(%0[i0, i1], multiply(local0, 0.125000))
return %2
)");
}

TEST_F(Rows, AStatisticThatIsReturnedStays) {
  expect_left_alone(but(kCentring, "return", "return %1,"), recognize_rows);
}

TEST_F(Rows, AnotherRowsStatisticStays) { expect_left_alone(but(kCentring, "%1[i0]", "%1[0]"), recognize_rows); }

TEST_F(Rows, FewLongRowsStay) {
  settings.tuning.long_row = 4;
  expect_left_alone(kCentring, recognize_rows);
}

using Attention = PassTest;

constexpr const char* kSpelledOut = R"(
%0: float32[5, 16] = input
%1: float32[s1, 16] = input
%2: float32[5, s1] = product over [16] | %0[i0, i2] | %1[i1, i2] | multiply(local0, 0.25)
%3: float32[5, s1] = rows 1 max sum | %2[i0, i1] | exp(subtract(%2[i0, i1], local0))
    | divide(exp(subtract(%2[i0, i1], local0)), local1)
%4: float32[5, 16] = product over [s1] | %3[i0, i2] | %1[i2, i1] | local0
return %4)";

constexpr const char* kWhole = R"(
%0: float32[5, 16] = input
%1: float32[5, 16] = attention over [5, 16] | %0[i0, i3] | %0[i2, i3] | %0[i2, i1] | local0 | local0
return %1)";

TEST_F(Attention, TwoProductsAndASoftmaxJoin) {
  EXPECT_EQ(after(kSpelledOut, recognize_attention), R"(
%1: float32[s1, 16] = input
%0: float32[5, 16] = input
%4: float32[5, 16] = attention over [s1, 16] | %0[i0, i3] | %1[i2, i3] | %1[i2, i1] | multiply(local0, 0.250000) | local0
return %4
)");
}

TEST_F(Attention, WeightsThatAreReturnedStay) {
  expect_left_alone(but(kSpelledOut, "return", "return %3,"), recognize_attention);
}

TEST_F(Attention, WhatIsNotQuiteASoftmaxStays) {
  expect_left_alone(but(kSpelledOut, "local1)", "add(local1, 1))"), recognize_attention);
  expect_left_alone(but(kSpelledOut, "max sum", "sum sum"), recognize_attention);
}

TEST_F(Attention, HeadsTooWideForTheKernelAreSpelledOut) {
  expect_left_alone(kWhole, spell_wide_attention);
  settings.widest_attention = 8;
  expect_left_alone(kSpelledOut, recognize_attention);
  EXPECT_EQ(after(kWhole, spell_wide_attention), R"(
%0: float32[5, 16] = input
%2: float32[5, 5] = product over [16] | %0[i0, i2] | %0[i1, i2] | local0
%3: float32[5] = reduce max over [5] | %2[i0, i1] | local0
%4: float32[5] = reduce sum over [5] | exp(subtract(%2[i0, i1], %3[i0])) | local0
%5: float32[5, 5] = map | divide(exp(subtract(%2[i0, i1], %3[i0])), %4[i0])
%1: float32[5, 16] = product over [5] | %5[i0, i2] | %0[i2, i1] | local0
return %1
)");
}

}  // namespace
}  // namespace ortvk::passes
