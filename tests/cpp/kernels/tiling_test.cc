#include "kernels/product/tiling.h"

#include <gtest/gtest.h>

#include "kernels/indexing.h"

namespace ortvk::kernels {
namespace {

gpu::Traits large_gpu() {
  return {.subgroup_size = 32,
          .max_invocations = 1024,
          .shared_bytes = 48 << 10,
          .compute_units = 128,
          .matrix = gpu::MatrixShape{16, 16, 16}};
}

int area_for(const ProductSizes& sizes) {
  const std::vector<Tile> tiles = matrix_tiles(large_gpu(), true);
  const Tile& tile = tiles[choose_tile(tiles, sizes, large_gpu()).tile];
  return tile.rows * tile.columns;
}

TEST(Tiling, TheGuaranteedLimitsLeaveAPortableTileForEveryType) {
  for (const int64_t bytes : {4, 8}) {
    const std::vector<Tile> tiles = portable_tiles(gpu::Traits(), bytes);
    ASSERT_FALSE(tiles.empty());
    for (const Tile& tile : tiles) EXPECT_LE(tile.threads, 128);
  }
  EXPECT_TRUE(matrix_tiles(gpu::Traits(), true).empty());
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
  const std::vector<Tile> tiles = matrix_tiles(large_gpu(), true);
  EXPECT_TRUE(choose_tile(tiles, {1, 40, 256, 16384}, large_gpu()).split);
  EXPECT_FALSE(choose_tile(tiles, {1, 40, 256, 128}, large_gpu()).split);
  EXPECT_FALSE(choose_tile(tiles, {1, 8192, 8192, 16384}, large_gpu()).split);
}

TEST(Tiling, DirectTilesNeedAKnownOrderAndOperandsAlongTheDepth) {
  const auto is_direct = [](const gpu::Traits& traits, bool along_depth) {
    const std::vector<Tile> tiles = matrix_tiles(traits, along_depth);
    return tiles[choose_tile(tiles, {1, 4096, 1024, 1024}, traits).tile].direct;
  };
  gpu::Traits traits = large_gpu();
  EXPECT_FALSE(is_direct(traits, true));
  traits.matrix_order = gpu::MatrixOrder::kQuads;
  EXPECT_TRUE(is_direct(traits, true));
  EXPECT_FALSE(is_direct(traits, false));
}

TEST(Tiling, VaryingSizesUseAtMostThreeTiles) {
  const std::vector<Tile> few = few_tiles(matrix_tiles(large_gpu(), true), {1, 1 << 17, 1536, 384}, large_gpu());
  ASSERT_EQ(few.size(), 3U);
  EXPECT_GT(few.front().rows, few.back().rows);
}

TEST(Tiling, ADeepSumOfVaryingSizeIsSplitAmongLargeTiles) {
  gpu::Traits traits = large_gpu();
  traits.matrix_order = gpu::MatrixOrder::kQuads;
  const std::vector<Tile> few = few_tiles(matrix_tiles(traits, true), {1, 1 << 17, 1280, 11520}, traits);
  ASSERT_EQ(few.size(), 2U);
  const TileChoice middling = choose_tile(few, {1, 512, 1280, 11520}, traits);
  EXPECT_EQ(middling.tile, 0U);
  EXPECT_TRUE(middling.split);
  EXPECT_FALSE(choose_tile(few, {1, 1 << 15, 1280, 11520}, traits).split);
}

}  // namespace
}  // namespace ortvk::kernels
