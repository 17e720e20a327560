// The tiles that a GEMM can be cut into on a device, and what each costs.
#pragma once

#include <cstdint>
#include <vector>

#include "gpu/adapter/capabilities.h"
#include "ir/size.h"
#include "kernels/kernel.h"

namespace ortvk::kernels {

struct Tile {
  gpu::Tier tier = gpu::Tier::kPortable;
  int rows = 0;
  int columns = 0;
  int depth = 0;
  int threads = 0;
  int down = 0;  ///< What one subgroup holds in matrices, or one thread in blocks of 4 x 4.
  int across = 0;
  int prefetch = 1;     ///< Steps whose loads are under way at once: 1 or 2.
  int depth_lanes = 1;  ///< Subgroups that share the depth of a step.
  int strip = 1;        ///< Rows of matrices that pass through shared memory together on their way out.
  bool splits = false;  ///< Whether it is offered with split-K too.

  [[nodiscard]] bool is_direct() const { return tier == gpu::Tier::kDirect; }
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
  Cost cost;
};

/// Those that fit the device, largest first. Never empty.
std::vector<Tile> portable_tiles(const gpu::Capabilities& device, int64_t element_bytes);
/// Empty if the device has no cooperative matrices. Direct tiles need both operands to lie `along_depth`.
std::vector<Tile> matrix_tiles(const gpu::Capabilities& device, bool along_depth);

/// For sizes that vary from run to run: one tile each for large, middling and small problems, so that a few runs meet
/// all the pipelines. For a deep sum the middling one is the large one, split. `large` has the fixed sizes, and a
/// large number for the others. A depth that varies should stay short of a deep sum's, as it may be small too.
std::vector<Tile> few_tiles(const std::vector<Tile>& tiles, const ProductSizes& large, const gpu::Tuning& tuning);

/// Each that is worth pricing for these sizes.
std::vector<TileChoice> tile_choices(const std::vector<Tile>& tiles, const ProductSizes& sizes,
                                     const gpu::Tuning& tuning);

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
                 const ir::Size& depth, const gpu::Tuning& tuning);

}  // namespace ortvk::kernels
