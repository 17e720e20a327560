// The passes that move work between nodes: layouts, fusion and the placing of outputs.
#include "ir/error.h"
#include "pass_fixture.h"

namespace ortvk::passes {
namespace {

using Layouts = PassTest;

constexpr const char* kTransposedMap = R"(
%0: float32[4, 6] = input
%1: float32[6, 4] = map | %0[i1, i0]
%2: float32[6, 4] = map | exp(%1[i0, i1])
return %2)";

TEST_F(Layouts, AMapIsStoredAsItsDataArrives) {
  EXPECT_EQ(after(kTransposedMap, choose_layouts), R"(
%0: float32[4, 6] = input
%3: float32[4, 6] = map | exp(%0[i0, i1])
%2: float32[6, 4] = map | %3[i1, i0]
return %2
)");
}

TEST_F(Layouts, AWeightsOrderDoesNotCount) {
  expect_left_alone("%0: float32[4, 6] = constant %1: float32[6, 4] = map | exp(%0[i1, i0]) return %1", choose_layouts);
}

using Fusion = PassTest;

constexpr const char* kLayer = R"(
%0: float32[s1, 8] = input
%1: float32[8, 6] = constant
%2: float32[s1, 8] = map | negate(%0[i0, i1])
%3: float32[s1, 6] = product over [8] | %2[i0, i2] | %1[i2, i1] | local0
%4: float32[s1, 6] = map | add(%3[i0, i1], 1)
%5: float32[s1, 6] = map | tanh(%4[i0, i1])
return %5)";

TEST_F(Fusion, MapsBecomeAnEpilogueButNoProductsPrologue) {
  EXPECT_EQ(after(kLayer, fuse, place_outputs), R"(
%0: float32[s1, 8] = input
%2: float32[s1, 8] = map | negate(%0[i0, i1])
%1: float32[8, 6] = constant
%6: float32[s1, 6] = product over [8] | %2[i0, i2] | %1[i2, i1] | tanh(add(local0, 1.000000))
return %6
)");
}

TEST_F(Fusion, ResultsThatAreReturnedStay) { expect_left_alone(but(kLayer, "return", "return %3, %4,"), fuse); }

TEST_F(Fusion, WithoutFusionOnlyWeightsAreDequantisedInPlace) {
  settings.fusion = gpu::Fusion::kNone;
  expect_left_alone(kLayer, fuse);
  EXPECT_EQ(after(R"(
%0: float32[2, 8] = input
%1: int8[8, 6] = constant
%2: float32[8, 6] = map | dequantize(%1[i0, i1], 0, 0.5)
%3: float32[2, 6] = product over [8] | %0[i0, i2] | %2[i2, i1] | local0
return %3)",
                  fuse),
            R"(
%1: int8[8, 6] = constant
%0: float32[2, 8] = input
%3: float32[2, 6] = product over [8] | %0[i0, i2] | dequantize(%1[i2, i1], 0.000000, 0.500000) | local0
return %3
)");
}

constexpr const char* kPooledBytes = R"(
%0: float32[4, 8] = input
%1: float32[4, 4] = product over [8] | %0[i0, i2] | %0[i1, i2] | local0
%2: int8[4, 4] = map | int8(round_even(%1[i0, i1]))
%3: float32[4, 4] = map | dequantize(%2[i0, i1], 0, 0.5)
%4: float32[4] = reduce max over [4] | %3[i0, i1] | local0
return %4)";

TEST_F(Fusion, WhatIsQuantisedIsStoredAsBytes) {
  EXPECT_EQ(after(kPooledBytes, fuse), R"(
%0: float32[4, 8] = input
%5: int8[4, 4] = product over [8] | %0[i0, i2] | %0[i1, i2] | int8(round_even(local0))
%4: float32[4] = reduce max over [4] | dequantize(%5[i0, i1], 0.000000, 0.500000) | local0
return %4
)");
}

using Outputs = PassTest;

constexpr const char* kFlattened = R"(
%0: float32[2, 3] = input
%1: float32[2, 3] = map | exp(%0[i0, i1])
%2: float32[6] = map | %1[div(i0, 3), mod(i0, 3)]
return %2)";

TEST_F(Outputs, AReshapeIsNoWork) {
  EXPECT_EQ(after(kFlattened, place_outputs), R"(
%0: float32[2, 3] = input
%1: float32[2, 3] = map | exp(%0[i0, i1])
return %1
)");
}

TEST_F(Outputs, ATransposeAndASecondOutputAreWork) {
  expect_left_alone(but(kFlattened, "div(i0, 3), mod(i0, 3)", "mod(i0, 2), div(i0, 2)"), place_outputs);
  expect_left_alone(but(kFlattened, "return", "return %1,"), place_outputs);
}

TEST_F(Outputs, AnInputIsCopied) {
  EXPECT_EQ(after("%0: float32[3] = input return %0", place_outputs), R"(
%0: float32[3] = input
%1: float32[3] = map | %0[i0]
return %1
)");
}

using IndexRange = PassTest;

TEST_F(IndexRange, ASumMustFitAnIndex) {
  const std::string sum = "%0: float32[] = reduce sum over [32768, 65535] | float32(1) | local0 return %0";
  expect_left_alone(sum, check_index_range);
  EXPECT_THROW(after(but(sum, "65535", "65536"), check_index_range), Error);
}

}  // namespace
}  // namespace ortvk::passes
