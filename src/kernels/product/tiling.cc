// The time estimates are fitted to an NVIDIA H100, by timing each tile (debug=variant=N) on the layers of convolutional
// networks and transformers. A step on matrices is bound by moving its operands, and a portable one by its arithmetic.
#include "kernels/product/tiling.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <set>

namespace ortvk::kernels {
namespace {

constexpr int64_t kFewestStepsInPart = 3;
constexpr double kMergeUs = 3.5;
constexpr double kMergeUsPerTotal = 3.5e-6;
/// Threads for each compute unit that a split sum aims at.
constexpr int kThreadsPerUnit = 256;
/// Outputs for each compute unit in a problem of middling size.
constexpr int64_t kMiddlingOutputsPerUnit = 4096;
/// From so many terms on, a middling problem is quicker split among large tiles than whole in smaller ones.
constexpr int64_t kDeepSum = 2304;

/// Shared memory for a step's operands, whichever way they lie.
int operand_bytes(const Tile& tile) { return (tile.rows + tile.columns + 16) * (tile.depth + 8) * 2; }

int strip_bytes(const Tile& tile, const gpu::MatrixShape& matrix, int subgroups) {
  return subgroups * tile.strip * matrix.m * (tile.across * matrix.n + 4) * 4;
}

Tile portable_tile(int rows, int columns, int depth, int down, int across, int prefetch) {
  const int own = down * across * 16;
  Tile tile{rows, columns, depth, rows * columns / own, down, across, prefetch};
  // The fewer totals a thread holds, the more often it reads shared memory for each.
  tile.step_us = rows * columns * depth * 6e-6 * (0.8 + 0.35 * (down + across) / (down * across));
  tile.latency_us = 0.3 + own * depth / 1400.0;
  tile.setup_us = 0.5 + rows * columns * 1e-4;
  tile.splits = true;
  return tile;
}

/// Subgroups down, across and along the depth; each one's matrices down and across; and a step's depth in matrices.
struct Arrangement {
  int subgroups_down, subgroups_across, depth_lanes, down, across, depth;
};

constexpr std::array<Arrangement, 6> kStaged{{{2, 2, 1, 4, 4, 4},
                                              {2, 2, 1, 4, 3, 4},
                                              {2, 2, 1, 4, 2, 4},
                                              {2, 2, 1, 2, 2, 4},
                                              {1, 1, 8, 2, 2, 16},
                                              {1, 1, 4, 2, 2, 8}}};
constexpr std::array<Arrangement, 10> kDirect{{{1, 4, 1, 4, 3, 4},
                                               {1, 4, 1, 6, 2, 4},
                                               {1, 4, 1, 4, 2, 4},
                                               {1, 8, 1, 4, 1, 8},
                                               {2, 2, 1, 4, 2, 2},
                                               {1, 4, 1, 2, 2, 8},
                                               {1, 4, 1, 2, 2, 4},
                                               {4, 1, 1, 2, 2, 4},
                                               {4, 1, 1, 2, 2, 2},
                                               {1, 4, 1, 2, 1, 8}}};

Tile staged_tile(const Arrangement& of, const gpu::MatrixShape& matrix, int subgroup_size) {
  const int subgroups = of.subgroups_down * of.subgroups_across * of.depth_lanes;
  Tile tile{.rows = of.subgroups_down * of.down * matrix.m,
            .columns = of.subgroups_across * of.across * matrix.n,
            .depth = of.depth * matrix.k,
            .threads = subgroups * subgroup_size,
            .down = of.down,
            .across = of.across,
            .prefetch = of.depth_lanes > 1 ? 2 : 1,
            .depth_lanes = of.depth_lanes,
            .strip = of.down,
            .splits = of.down * of.across <= 4};
  while (tile.strip > 1 && strip_bytes(tile, matrix, subgroups) > operand_bytes(tile)) tile.strip /= 2;
  const double area = tile.rows * tile.columns;
  tile.step_us = ((tile.rows + tile.columns) * 2.8e-5 + area * 2.8e-7) * tile.depth;
  tile.latency_us = (tile.prefetch == 2 ? 0.25 : 0.45) + 0.8 * tile.step_us;
  tile.setup_us = area * tile.depth_lanes * 1.4e-4;
  return tile;
}

/// `of` counts teams of 32 threads, and matrices of 16 x 16.
Tile direct_tile(const Arrangement& of) {
  Tile tile{.rows = of.subgroups_down * of.down * 16,
            .columns = of.subgroups_across * of.across * 16,
            .depth = of.depth * 16,
            .threads = of.subgroups_down * of.subgroups_across * 32,
            .down = of.down,
            .across = of.across,
            .direct = true,
            .splits = of.down * of.across <= 8 && of.depth > 2};
  const double area = tile.rows * tile.columns;
  // Rows cost more than columns, since they pass through shared memory.
  tile.step_us = (tile.rows * 3.9e-5 + tile.columns * 1.6e-5 + area * 3e-7) * tile.depth;
  tile.latency_us = 0.47 + 0.69 * tile.step_us;
  tile.setup_us = area * 0.57e-4;
  return tile;
}

double estimate_us(const Tile& tile, bool split, const ProductSizes& sizes, const gpu::Traits& traits) {
  const TileGrid grid = grid_of(tile, split, sizes.batches, sizes.rows, sizes.columns, sizes.depth, traits);
  const int64_t parts = grid.parts.offset();
  const auto in_turn = static_cast<double>(ceil_div(grid.tiles * parts, traits.compute_units).offset());
  const double step_us = std::max(in_turn * tile.step_us, tile.latency_us + (in_turn - 1) * 0.15 * tile.step_us);
  const auto totals = static_cast<double>(parts * sizes.batches * sizes.rows * sizes.columns);
  const double merge_us = split ? kMergeUs + totals * kMergeUsPerTotal : 0;
  return static_cast<double>(grid.steps_in_part.offset()) * step_us + in_turn * tile.setup_us + merge_us;
}

}  // namespace

std::vector<Tile> portable_tiles(const gpu::Traits& traits, int64_t element_bytes) {
  std::vector<Tile> tiles{portable_tile(128, 128, 16, 2, 2, 1), portable_tile(128, 64, 16, 2, 2, 1),
                          portable_tile(64, 64, 16, 2, 1, 1), portable_tile(64, 32, 16, 1, 1, 2)};
  std::erase_if(tiles, [&](const Tile& tile) {
    const int64_t shared_bytes = int64_t{tile.rows + tile.columns + 8} * tile.depth * element_bytes;
    const bool spills = element_bytes > 4 && tile.down * tile.across > 2;
    return tile.threads > traits.max_invocations || shared_bytes > traits.shared_bytes || spills;
  });
  return tiles;
}

std::vector<Tile> matrix_tiles(const gpu::Traits& traits, bool along_depth) {
  std::vector<Tile> tiles;
  if (!traits.matrix) return tiles;
  const auto fits = [&](const Tile& tile, int bytes) {
    return tile.threads <= traits.max_invocations && bytes <= traits.shared_bytes;
  };
  const bool direct = traits.matrix_order != gpu::MatrixOrder::kUnknown && along_depth;
  for (const Arrangement& arrangement : kDirect) {
    const Tile tile = direct_tile(arrangement);
    if (direct && fits(tile, tile.rows * (tile.depth + 8) * 2)) tiles.push_back(tile);
  }
  for (const Arrangement& arrangement : kStaged) {
    // Only the smallest problems, where subgroups share the depth, are quicker staged.
    if (direct && arrangement.depth_lanes == 1) continue;
    const Tile tile = staged_tile(arrangement, *traits.matrix, traits.subgroup_size);
    const int subgroups = tile.threads / traits.subgroup_size;
    if (fits(tile, std::max(operand_bytes(tile), strip_bytes(tile, *traits.matrix, subgroups)))) tiles.push_back(tile);
  }
  return tiles;
}

std::vector<Tile> few_tiles(const std::vector<Tile>& tiles, const ProductSizes& large, const gpu::Traits& traits) {
  std::vector<Tile> whole = tiles;
  for (Tile& tile : whole) tile.splits = false;
  ProductSizes middling = large;
  const int64_t outputs_in_row = std::max<int64_t>(large.batches * large.columns, 1);
  middling.rows =
      std::min(ir::ceil_div(kMiddlingOutputsPerUnit * traits.compute_units, outputs_in_row).offset(), large.rows);
  const bool is_deep = large.depth >= kDeepSum;
  std::set<size_t> larger{choose_tile(whole, large, traits).tile};
  if (!is_deep) larger.insert(choose_tile(whole, middling, traits).tile);
  std::vector<Tile> few;
  for (const size_t i : larger) {
    if (i + 1 < tiles.size()) few.emplace_back(whole[i]).splits = is_deep;
  }
  Tile& smallest = few.emplace_back(tiles.back());
  smallest.splits &= large.depth > 4 * kFewestStepsInPart * smallest.depth;
  return few;
}

TileChoice choose_tile(const std::vector<Tile>& tiles, const ProductSizes& sizes, const gpu::Traits& traits) {
  TileChoice best{tiles.size() - 1};
  double least = std::numeric_limits<double>::infinity();
  for (size_t i = 0; i < tiles.size(); ++i) {
    const Tile& tile = tiles[i];
    // A staged tile of odd width stores less well, and pays only where it cuts the columns evenly.
    const bool is_odd = !tile.direct && !std::has_single_bit(static_cast<unsigned>(tile.columns));
    if (is_odd && sizes.columns % tile.columns != 0) continue;
    for (const bool split : {false, true}) {
      const double time = split && !tile.splits ? least : estimate_us(tile, split, sizes, traits);
      if (time < least) best = {i, split};
      least = std::min(least, time);
    }
  }
  return best;
}

TileGrid grid_of(const Tile& tile, bool split, const ir::Size& batches, const ir::Size& rows, const ir::Size& columns,
                 const ir::Size& depth, const gpu::Traits& traits) {
  const ir::Size row_tiles = ceil_div(rows, tile.rows);
  const ir::Size column_tiles = ceil_div(columns, tile.columns);
  const ir::Size tiles = batches * row_tiles * column_tiles;
  const ir::Size steps = ceil_div(depth, tile.depth);
  if (!split) return {row_tiles, column_tiles, tiles, steps, steps, 1};
  const int per_unit = std::max(kThreadsPerUnit / tile.threads, 1) * (tile.depth < 32 ? 2 : 1);
  const ir::Size wanted_parts = max(ir::Size(per_unit * traits.compute_units) / max(tiles, 1), 1);
  const ir::Size steps_in_part = max(ceil_div(steps, wanted_parts), kFewestStepsInPart);
  return {row_tiles, column_tiles, tiles, steps, steps_in_part, ceil_div(steps, steps_in_part)};
}

}  // namespace ortvk::kernels
