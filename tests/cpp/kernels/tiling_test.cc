#include "kernels/gemm/tiling.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "kernels/gemm/shortlist.h"
#include "kernels/indexing.h"

namespace ortvk::kernels {
namespace {

constexpr gpu::Tuning kLarge{.compute_units = 128};

gpu::Capabilities large_gpu(gpu::MatrixOrder order = gpu::MatrixOrder::kUnknown) {
  return {.subgroup_size = 32,
          .max_invocations = 1024,
          .shared_bytes = 48 << 10,
          .matrix = gpu::MatrixShape{16, 16, 16},
          .matrix_order = order};
}

TileChoice cheapest(const std::vector<Tile>& tiles, const ProductSizes& sizes, const gpu::Tuning& tuning = kLarge) {
  return std::ranges::min(tile_choices(tiles, sizes, tuning), {},
                          [&](const TileChoice& choice) { return price(choice.cost, tuning); });
}

int area_for(const ProductSizes& sizes) {
  const std::vector<Tile> tiles = matrix_tiles(large_gpu(), kLarge, kStaged);
  const Tile& tile = tiles[cheapest(tiles, sizes).tile];
  return tile.rows * tile.columns;
}

TEST(Tiling, TheGuaranteedLimitsLeaveAPortableTileForEveryType) {
  for (const int64_t bytes : {4, 8}) {
    const std::vector<Tile> tiles = portable_tiles(gpu::Capabilities(), kLarge, kPortable, bytes);
    ASSERT_FALSE(tiles.empty());
    for (const Tile& tile : tiles) EXPECT_LE(tile.threads, 128);
  }
  EXPECT_TRUE(matrix_tiles(gpu::Capabilities(), kLarge, kStaged).empty());
}

TEST(Tiling, WorkgroupsStayPowersOfTwoUnderAnyLimit) {
  EXPECT_EQ(workgroup_size({.max_invocations = 192}, 256), 128);
  EXPECT_EQ(workgroup_size({.max_invocations = 896}, 256), 256);
}

TEST(Tiling, TilesGrowWithTheProblem) {
  EXPECT_EQ(area_for({1, 60, 512, 512}), 32 * 32);
  EXPECT_EQ(area_for({1, 8192, 8192, 1024}), 128 * 128);
}

TEST(Tiling, OnlyALongSumWithFewOutputsIsSplit) {
  const std::vector<Tile> tiles = matrix_tiles(large_gpu(), kLarge, kStaged);
  EXPECT_TRUE(cheapest(tiles, {1, 40, 256, 16384}).split);
  EXPECT_FALSE(cheapest(tiles, {1, 40, 256, 128}).split);
  EXPECT_FALSE(cheapest(tiles, {1, 8192, 8192, 16384}).split);
}

TEST(Tiling, TheTuningAloneChangesTheChoice) {
  const std::vector<Tile> tiles = matrix_tiles(large_gpu(), kLarge, kStaged);
  gpu::Tuning tuning = kLarge;
  tuning.merge_us = 1e6;
  EXPECT_FALSE(cheapest(tiles, {1, 40, 256, 16384}, tuning).split);
}

TEST(Tiling, DirectTilesWinLargeProblems) {
  const std::vector<Tile> tiles = matrix_tiles(large_gpu(gpu::MatrixOrder::kQuads), kLarge, kDirect);
  EXPECT_TRUE(tiles[cheapest(tiles, {1, 4096, 1024, 1024}).tile].is_direct());
}

TEST(Tiling, FewerRegistersMeanLeanerTilesButNeverNone) {
  for (const int registers : {128, 96}) {
    const gpu::Tuning tuning{.registers = registers};
    for (const auto& tiles :
         {matrix_tiles(large_gpu(), tuning, kStaged), portable_tiles(large_gpu(), tuning, kPortable)}) {
      EXPECT_GT(tiles.size(), 1U);
      for (const Tile& tile : tiles) EXPECT_LE(tile.registers, registers);
    }
  }
  EXPECT_EQ(portable_tiles(large_gpu(), {.registers = 1}, kDot4).size(), 1U);
}

TEST(Tiling, TheWorkgroupsThatDoNotFitAUnitAtOnceWaitAlone) {
  gpu::Cost cost{.tier = gpu::Tier::kDirect,
                 .workgroups = int64_t{3} * kLarge.compute_units,
                 .steps = 8,
                 .threads = 128,
                 .registers = 168,
                 .multiply_adds = 1 << 19};
  const double all_at_once = price(cost, kLarge);
  cost.registers = 176;
  EXPECT_GT(price(cost, kLarge), 1.3 * all_at_once);
}

std::vector<ProductSizes> with_free_rows(int64_t factor, int64_t columns, int64_t depth) {
  return likely_sizes(1, ir::Size::symbol(0, {1, ir::kMaxElements}) * factor, columns, depth, kLarge);
}

TEST(Shortlist, LikelyRowsAreMultiplesOfTheirFactor) {
  const std::vector<ProductSizes> problems = with_free_rows(197, 768, 384);
  EXPECT_EQ(problems.front().rows, 197);
  EXPECT_GT(problems.back().rows, 10'000);
  for (const ProductSizes& sizes : problems) EXPECT_TRUE(sizes.rows % 197 == 0 && sizes.columns == 768);
}

TEST(Shortlist, AFewOffersCostLittleMoreThanAll) {
  const std::vector<Tile> all = matrix_tiles(large_gpu(gpu::MatrixOrder::kQuads), kLarge, kDirect);
  const std::vector<ProductSizes> problems = with_free_rows(1, 1536, 384);
  const std::vector<Tile> few = shortlist(all, problems, 5, kLarge);
  for (const ProductSizes& sizes : problems) {
    EXPECT_LE(tile_choices(few, sizes, kLarge).size(), 5U);
    EXPECT_LT(price(cheapest(few, sizes).cost, kLarge), 1.25 * price(cheapest(all, sizes).cost, kLarge));
  }
}

TEST(Shortlist, ADeepSumIsSplitOnlyWhileItsRowsAreFew) {
  const std::vector<Tile> few = shortlist(matrix_tiles(large_gpu(gpu::MatrixOrder::kQuads), kLarge, kDirect),
                                          with_free_rows(1, 1280, 11520), 4, kLarge);
  EXPECT_TRUE(cheapest(few, {1, 64, 1280, 11520}).split);
  EXPECT_FALSE(cheapest(few, {1, 1 << 15, 1280, 11520}).split);
}

}  // namespace
}  // namespace ortvk::kernels
