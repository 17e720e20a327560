#include "kernels/product/tiling.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

namespace ortvk::kernels {
namespace {

constexpr int64_t kFewestStepsInPart = 3;

int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

/// Shared memory for a step's operands, whichever way they lie.
int operand_bytes(const Tile& tile) { return (tile.rows + tile.columns + 16) * (tile.depth + 8) * 2; }

int strip_bytes(const Tile& tile, const gpu::Traits& traits) {
  const int rows = tile.strip * traits.matrix->m;
  return tile.threads / traits.subgroup_size * rows * (tile.across * traits.matrix->n + 4) * 4;
}

int tuned(const char* name, int fallback) {  // SWEEP
  const char* text = std::getenv(name);      // SWEEP
  return text ? std::atoi(text) : fallback;  // SWEEP
}  // SWEEP

}  // namespace

std::vector<Tile> portable_tiles(const gpu::Traits& traits, int64_t element_bytes) {
  std::vector<Tile> tiles{
      {128, 128, 8, 256, 2, 2, 1}, {128, 64, 8, 128, 2, 2, 1}, {64, 64, 16, 128, 2, 1, 1}, {32, 32, 16, 64, 1, 1, 2}};
  if (const char* text = std::getenv("SWEEP_PORTABLE")) {                                                    // SWEEP
    Tile t;                                                                                                  // SWEEP
    std::sscanf(text, "%d,%d,%d,%d,%d,%d", &t.rows, &t.columns, &t.depth, &t.down, &t.across, &t.prefetch);  // SWEEP
    t.threads = t.rows * t.columns / 16 / t.down / t.across;                                                 // SWEEP
    return {t};                                                                                              // SWEEP
  }  // SWEEP
  std::erase_if(tiles, [&](const Tile& tile) {
    const int64_t shared_bytes = int64_t{tile.rows + tile.columns + 8} * tile.depth * element_bytes;
    const bool spills = element_bytes > 4 && tile.down * tile.across > 2;
    return tile.threads > traits.max_invocations || shared_bytes > traits.shared_bytes || spills;
  });
  return tiles;
}

std::vector<Tile> matrix_tiles(const gpu::Traits& traits) {
  if (!traits.matrix) return {};
  const gpu::MatrixShape matrix = *traits.matrix;
  // In subgroups, then in matrices.
  const auto tile = [&](int subgroups_down, int subgroups_across, int lanes, int down, int across, int depth,
                        int prefetch) {
    Tile made{subgroups_down * down * matrix.m,
              subgroups_across * across * matrix.n,
              depth * matrix.k,
              subgroups_down * subgroups_across * lanes * traits.subgroup_size,
              down,
              across,
              prefetch,
              lanes,
              down};
    while (made.strip > 1 && strip_bytes(made, traits) > operand_bytes(made) * 9 / 8) made.strip /= 2;
    return made;
  };
  if (const char* text = std::getenv("SWEEP_TILE")) {                                        // SWEEP
    int v[7];                                                                                // SWEEP
    std::sscanf(text, "%d,%d,%d,%d,%d,%d,%d", v, v + 1, v + 2, v + 3, v + 4, v + 5, v + 6);  // SWEEP
    return {tile(v[0], v[1], v[2], v[3], v[4], v[5], v[6])};                                 // SWEEP
  }  // SWEEP
  std::vector<Tile> tiles{tile(2, 2, 1, 4, 4, 4, 1), tile(2, 2, 1, 4, 2, 4, 1), tile(2, 2, 1, 2, 2, 4, 1),
                          tile(1, 1, 8, 2, 2, 16, 2)};
  std::erase_if(tiles, [&](const Tile& candidate) {
    return candidate.threads > traits.max_invocations ||
           std::max(operand_bytes(candidate), strip_bytes(candidate, traits)) > traits.shared_bytes;
  });
  return tiles;
}

TileChoice choose_tile(const std::vector<Tile>& tiles, const ProductSizes& sizes, const gpu::Traits& traits) {
  const auto count = [&](const Tile& tile) {
    return sizes.batches * ceil_div(sizes.rows, tile.rows) * ceil_div(sizes.columns, tile.columns);
  };
  size_t index = 0;
  for (; index + 1 < tiles.size(); ++index) {
    const Tile& tile = tiles[index];
    const bool mostly_full =
        count(tile) * tile.rows * tile.columns * 3 <= sizes.batches * sizes.rows * sizes.columns * 4;
    if (count(tile) >= traits.compute_units && mostly_full) break;
  }
  const Tile& tile = tiles[index];
  const int64_t steps = ceil_div(sizes.depth, tile.depth);
  if (tuned("SWEEP_SPLIT", -1) >= 0)
    return {index, tuned("SWEEP_SPLIT", 0) > 0 && count(tile) < traits.compute_units * tuned("SWEEP_SPLIT", 0) &&
                       steps >= 6};  // SWEEP
  return {index, count(tile) < traits.compute_units && steps >= 8 * kFewestStepsInPart};
}

ir::Size steps_in_part(const ir::Size& tiles, const ir::Size& steps, const gpu::Traits& traits) {
  const ir::Size parts = max(ir::Size(tuned("SWEEP_FILL", 2) * traits.compute_units) / max(tiles, 1), 1);
  return max(ir::ceil_div(steps, parts), kFewestStepsInPart);
}

}  // namespace ortvk::kernels
