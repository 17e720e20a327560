// The passes for a decoder's step: GEMV fusion, late sums and aliases.
#include "pass_fixture.h"
#include "passes/aliasing.h"

namespace ortvk::passes {
namespace {

constexpr const char* kGatedUnit = R"(
%0: float32[s0, 64] = input
%1: float32[6, 64] = constant
%2: float32[6, 64] = constant
%3: float32[s0, 64] = rows 1 sum | multiply(%0[i0, i1], %0[i0, i1]) | multiply(%0[i0, i1], rsqrt(local0))
%4: float32[s0, 6] = product over [64] | %3[i0, i2] | %1[i1, i2] | tanh(local0)
%5: float32[s0, 6] = product over [64] | %3[i0, i2] | %2[i1, i2] | multiply(local0, %4[i0, i1])
return %5)";

class GemvFusion : public PassTest {
 protected:
  void expect_apart(const std::string& text) {
    EXPECT_EQ(after(text, choose_formats, fuse_gemv), after(text, choose_formats));
  }
};

TEST_F(GemvFusion, ANormAndBothHalvesJoinUnderAGuard) {
  EXPECT_EQ(after(kGatedUnit, choose_formats, fuse_gemv), R"(
%2: float32[6, 64] = constant
%1: float32[6, 64] = constant
%0: float32[s0, 64] = input
%5: float32[s0, 6] = product float32x4 gated over [64] | %0[i0, i2] | %2[i1, i2] | %1[i1, i2] | multiply(%0[i0, i2], %0[i0, i2]) | multiply(multiply(local0, rsqrt(local2)), tanh(multiply(local1, rsqrt(local2))))
return %5
)");
  EXPECT_EQ(trace.guards().size(), 1U);
}

TEST_F(GemvFusion, ManyRowsStayApart) {
  settings.tuning.gemv_rows = 1;
  expect_apart(kGatedUnit);
}

TEST_F(GemvFusion, ANormThatShiftsAndAHalfOfAnotherFormatStayApart) {
  expect_apart(
      but(but(kGatedUnit, "multiply(%0[i0, i1], rsqrt", "subtract(%0[i0, i1], rsqrt"), "%1: float32", "%1: float16"));
}

using LateSums = PassTest;

constexpr const char* kMaskedStep = R"(
%0: int64[1, s1] = input
%1: float32[1, 16] = input
%2: int64[1] = reduce sum over [s1] | %0[i0, i1] | local0
%3: float32[1, 16] = attention over [1, 16] | %1[i0, i3] | %1[i2, i3] | %1[i2, i1] | local0 | local0
return %2, %3)";

TEST_F(LateSums, AMasksLengthMayBeLate) {
  EXPECT_EQ(after(kMaskedStep, mark_late_sums), R"(
%0: int64[1, s1] = input
%2: int64[1] = reduce sum late over [s1] | %0[0, i1] | local0
%1: float32[1, 16] = input
%3: float32[1, 16] = attention over [1, 16] | %1[0, i3] | %1[0, i3] | %1[0, i1] | local0 | local0
return %2, %3
)");
}

TEST_F(LateSums, OtherSumsMayNot) {
  expect_left_alone(but(kMaskedStep, "%2, %3", "%2"), mark_late_sums);
  expect_left_alone(but(kMaskedStep, "reduce sum", "reduce max"), mark_late_sums);
}

using Aliases = PassTest;

TEST_F(Aliases, OnlyAnInputThatIsKeptInPlaceAndNotReadLater) {
  const auto count = [](const std::string& text) {
    const ir::Graph graph = parse_graph(text);
    return find_aliases(graph, order_with_aliases_last(graph)).size();
  };
  const std::string step = R"(
%0: float32[8, 8] = input
%1: float32[1, 8] = input
%2: float32[8, 8] = append 0 | 3 | %1[0, i1] | %0[i0, i1] | local0
%3: float32[8, 8] = map | exp(%0[i0, i1])
return %2, %3)";
  EXPECT_EQ(count(step), 1U);
  EXPECT_EQ(count(but(step, "%0[i0, i1] | local0", "%0[i1, i0] | local0")), 0U);
  EXPECT_EQ(count(but(step, "exp(%0[i0, i1])", "add(%0[i0, i1], %2[i0, i1])")), 0U);
}

}  // namespace
}  // namespace ortvk::passes
