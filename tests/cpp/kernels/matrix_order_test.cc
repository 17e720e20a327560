#include "kernels/matrix_order.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <numeric>

namespace ortvk::kernels {
namespace {

/// The same thread's eight elements for each use, from the first element of each of its pairs.
std::vector<int> order_with_pairs_at(std::array<int, 4> starts) {
  std::vector<int> elements;
  for (int thread = 0; thread < 3 * 32; ++thread) {
    const int first = thread % 32 / 4 * 16 + thread % 4 * 2;
    for (const int start : starts) elements.insert(elements.end(), {first + start, first + start + 1});
  }
  return elements;
}

TEST(MatrixOrder, OnlyTheExactOrderIsAccepted) {
  std::vector<int> elements = order_with_pairs_at({0, 8, 128, 136});
  EXPECT_TRUE(is_quad_order(elements));
  std::swap(elements[700], elements[701]);
  EXPECT_FALSE(is_quad_order(elements));
  EXPECT_FALSE(is_quad_order(order_with_pairs_at({0, 128, 8, 136})));
  EXPECT_FALSE(is_quad_order({}));
}

TEST(MatrixOrder, TheProbeFindsEachElementOnce) {
  const auto device = gpu::Device::open(0);
  const gpu::MatrixShape shape = device->traits().capabilities.matrix.value_or(gpu::MatrixShape{});
  if (shape.m == 0 || shape.m != shape.n || shape.m != shape.k) GTEST_SKIP() << "the device has no square matrices";
  const std::vector<int> elements = probe_matrix_order(*device, {});
  if (elements.front() == -1) GTEST_SKIP() << "several threads hold each element";
  std::vector<int> all(elements.size() / 3);
  std::iota(all.begin(), all.end(), 0);
  for (auto use = elements.begin(); use != elements.end(); use += std::ssize(all)) {
    EXPECT_TRUE(std::is_permutation(all.begin(), all.end(), use));
  }
}

}  // namespace
}  // namespace ortvk::kernels
