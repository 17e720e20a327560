// The tiles that a product can be cut into on a device, and the choice among them.
#pragma once

#include <cstdint>
#include <vector>

#include "gpu/traits.h"
#include "ir/size.h"

namespace ortvk::kernels {

struct Tile {
  int rows = 0;
  int columns = 0;
  int depth = 0;
  int threads = 0;
  int down = 0;  ///< What one subgroup holds in matrices, or one thread in blocks of 4 x 4.
  int across = 0;
  int prefetch = 1;     ///< Steps whose loads are under way at once: 1 or 2.
  int depth_lanes = 1;  ///< Subgroups that share the depth of a step.
  int strip = 1;        ///< Rows of matrices that pass through shared memory together on their way out.
  bool direct = false;  ///< Whether the columns' operand and the totals stay out of shared memory.
  bool splits = false;  ///< Whether several workgroups may share a tile's sum.

  // Estimates for one compute unit. Only their ratios matter.
  double step_us = 0;     ///< What a step adds while other workgroups hide its waits.
  double latency_us = 0;  ///< The least that a step takes.
  double setup_us = 0;    ///< The first loads and the epilogue.
};

struct ProductSizes {
  int64_t batches = 1;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t depth = 1;
};

struct TileChoice {
  size_t tile = 0;
  bool split = false;
};

/// Those that fit the device, largest first. Never empty.
std::vector<Tile> portable_tiles(const gpu::Traits& traits, int64_t element_bytes);
/// Empty if the device has no cooperative matrices. Direct tiles need both operands to lie `along_depth`.
std::vector<Tile> matrix_tiles(const gpu::Traits& traits, bool along_depth);

/// For sizes that vary from run to run: one tile each for large, middling and small problems, so that a few runs meet
/// all the pipelines. For a deep sum the middling one is the large one, split. `large` has the fixed sizes, and a
/// large number for the others. A depth that varies should stay short of a deep sum's, as it may be small too.
std::vector<Tile> few_tiles(const std::vector<Tile>& tiles, const ProductSizes& large, const gpu::Traits& traits);

/// The choice with the least estimated time.
TileChoice choose_tile(const std::vector<Tile>& tiles, const ProductSizes& sizes, const gpu::Traits& traits);

/// How a product's work is dealt out to workgroups.
struct TileGrid {
  ir::Size row_tiles;
  ir::Size column_tiles;
  ir::Size tiles;  ///< Of all batches.
  ir::Size steps;
  ir::Size steps_in_part;
  ir::Size parts;  ///< The workgroups that share a tile's steps. A split sum of no terms has none.
};
TileGrid grid_of(const Tile& tile, bool split, const ir::Size& batches, const ir::Size& rows, const ir::Size& columns,
                 const ir::Size& depth, const gpu::Traits& traits);

}  // namespace ortvk::kernels
