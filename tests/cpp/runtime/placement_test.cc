#include "runtime/planning/placement.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

namespace ortvk::runtime {
namespace {

TEST(Placement, AChainNeedsRoomForTwoTensors) {
  std::vector<Lifetime> chain;
  for (int wave = 0; wave < 100; ++wave) chain.push_back({4096, wave, wave + 1});
  EXPECT_EQ(place(chain, 1 << 30).block_bytes, std::vector<int64_t>{8192});
}

TEST(Placement, ResidualBlocksWithWorkspacesStayNearTheirLivePeak) {
  std::mt19937 random(3);
  const auto bytes = [&](unsigned most) { return int64_t{1 + static_cast<int>(random() % most)} << 16; };
  for (int network = 0; network < 200; ++network) {
    std::vector<Lifetime> lifetimes;
    for (int wave = 0; wave < 40; wave += 5) {
      lifetimes.push_back({bytes(32), wave, wave + 5});
      for (const int layer : {wave + 1, wave + 3}) {
        lifetimes.push_back({bytes(40), layer, layer + 1});
        lifetimes.push_back({bytes(8), layer + 1, std::min(layer + 2, wave + 5)});
      }
    }
    ASSERT_LE(place(lifetimes, 1 << 30).block_bytes.front(), live_peak(lifetimes) * 5 / 4) << network;
  }
}

TEST(Placement, TheLivePeakCountsBothEndsOfALifetime) {
  const std::vector<Lifetime> lifetimes{{100, 0, 2}, {20, 2, 3}, {3, 2, 2}, {90, 3, 5}};
  EXPECT_EQ(live_peak(lifetimes), 123);
  EXPECT_EQ(live_peak({}), 0);
}

TEST(Placement, TensorsThatAreAliveTogetherNeverOverlapAndBlocksKeepTheirLimit) {
  constexpr int64_t kLimit = 1 << 18;
  std::mt19937 random(7);
  const auto below = [&](int end) { return static_cast<int>(random() % static_cast<unsigned>(end)); };
  std::vector<Lifetime> lifetimes;
  for (int i = 0; i < 400; ++i) {
    const int first = below(120);
    lifetimes.push_back({1 + below(60000), first, first + below(i % 10 == 0 ? 70 : 4)});
  }
  const Placement placement = place(lifetimes, kLimit);
  EXPECT_GT(placement.block_bytes.size(), 1U);
  EXPECT_LE(*std::max_element(placement.block_bytes.begin(), placement.block_bytes.end()), kLimit);
  for (size_t i = 0; i < lifetimes.size(); ++i) {
    const Placement::Place own = placement.places[i];
    ASSERT_EQ(own.offset % 256, 0);
    ASSERT_LE(own.offset + lifetimes[i].bytes, placement.block_bytes.at(own.block));
    for (size_t j = 0; j < i; ++j) {
      const Placement::Place other = placement.places[j];
      const bool together = lifetimes[i].first <= lifetimes[j].last && lifetimes[j].first <= lifetimes[i].last;
      const bool overlap = own.block == other.block && own.offset < other.offset + lifetimes[j].bytes &&
                           other.offset < own.offset + lifetimes[i].bytes;
      ASSERT_FALSE(together && overlap) << i << " and " << j;
    }
  }
}

TEST(Placement, MarginsBelongToNoTensorAtAnyTime) {
  constexpr int64_t kMargin = 512;
  std::vector<Lifetime> lifetimes;
  for (int i = 0; i < 90; ++i) lifetimes.push_back({1 + i % 7 * 300, i * 13 % 40, i * 13 % 40 + i % 5});
  const Placement placement = place_with_margins(lifetimes, 1 << 14, kMargin);
  int shared = 0;
  for (size_t i = 0; i < lifetimes.size(); ++i) {
    const auto [block, offset] = placement.places[i];
    const auto [bytes, first, last] = lifetimes[i];
    ASSERT_GE(offset, kMargin);
    ASSERT_LE(offset + bytes + kMargin, std::min<int64_t>(placement.block_bytes.at(block), 1 << 14));
    for (size_t j = 0; j < i; ++j) {
      const Placement::Place other = placement.places[j];
      if (other.block != block) continue;
      if (other.offset == offset) {
        ASSERT_TRUE(lifetimes[j].bytes == bytes && (lifetimes[j].last < first || last < lifetimes[j].first));
        ++shared;
      } else {
        ASSERT_GE(std::max(other.offset - offset - bytes, offset - other.offset - lifetimes[j].bytes), 2 * kMargin);
      }
    }
  }
  EXPECT_GT(shared, 0);
}

}  // namespace
}  // namespace ortvk::runtime
