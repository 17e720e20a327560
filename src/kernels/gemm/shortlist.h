// Where a product's sizes vary from run to run, each of its tiles costs pipelines. So it lists only a few.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "kernels/gemm/tiling.h"

namespace ortvk::kernels {

/// What the sizes may come to, from a few rows to many more than fill the device.
std::vector<ProductSizes> likely_sizes(const ir::Size& batches, const ir::Size& rows, const ir::Size& columns,
                                       const ir::Size& depth, const gpu::Tuning& tuning);

/// Those that together are quickest on the problems, in their old order. A tile is offered whole, split or both, and
/// there are at most `most` offers.
std::vector<Tile> shortlist(const std::vector<Tile>& tiles, std::span<const ProductSizes> problems, size_t most,
                            const gpu::Tuning& tuning);

}  // namespace ortvk::kernels
