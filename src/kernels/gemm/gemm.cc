// Matrix products of many rows, and convolutions as implicit ones, in tiles.
#include <array>

#include "ir/error.h"
#include "kernels/families.h"
#include "kernels/gemm/bodies.h"
#include "kernels/gemm/tiling.h"
#include "kernels/syntax.h"

namespace ortvk::kernels {

using ir::DType;
using ir::Size;

namespace {

/// With so few rows a product only streams its other operand, which a reduction does best.
constexpr int64_t kMostRowsOfReduction = 2;
constexpr int kBandRows = 1024;

int64_t constant_or(const Size& size, int64_t otherwise) { return size.is_constant() ? size.offset() : otherwise; }

class GemmKernel final : public Kernel {
 public:
  GemmKernel(const Target& target, const ir::ProductAxes& axes)
      : target_(target),
        node_(target.node()),
        type_(std::get<ir::Product>(node_.op).a.type()),
        on_matrices_(std::get<ir::Product>(node_.op).half && !matrix_tiles(target.capabilities, false).empty()),
        bodies_(target, axes, on_matrices_) {
    const bool along_depth = !bodies_.rows().across && !bodies_.columns().across;
    tiles_ = on_matrices_ ? matrix_tiles(target.capabilities, along_depth)
                          : portable_tiles(target.capabilities, byte_size(type_, 1));
    if (!ir::is_static(node_.domain())) {
      const ProductSizes large{constant_or(bodies_.batches(), 64), constant_or(bodies_.rows().extent, 1 << 17),
                               constant_or(bodies_.columns().extent, 1 << 12), constant_or(bodies_.depth(), 1 << 11)};
      tiles_ = few_tiles(tiles_, large, target.tuning);
    }
    const auto takes = [this](ir::Evaluator& sizes) { return has_many_rows(sizes); };
    for (const Tile& tile : tiles_) {
      const std::string name = cat("gemm.", tier_of(tile), "/", tile.rows, "x", tile.columns, "x", tile.depth);
      const Candidate* whole = list({name, [&] { return build(tile, false); }, takes});
      listed_.push_back(
          {whole, tile.splits ? list({name + "/split", [&] { return build(tile, true); }, takes}) : nullptr});
    }
  }

  [[nodiscard]] std::vector<Bid> bids(ir::Evaluator& sizes) const override {
    if (!has_many_rows(sizes)) return {};
    const ProductSizes problem{sizes.evaluate(bodies_.batches()), sizes.evaluate(bodies_.rows().extent),
                               sizes.evaluate(bodies_.columns().extent), sizes.evaluate(bodies_.depth())};
    std::vector<Bid> bids;
    for (const auto& [tile, split, cost] : tile_choices(tiles_, problem, target_.tuning)) {
      bids.push_back({listed_[tile].at(split ? 1 : 0), cost});
    }
    return bids;
  }

 private:
  static const char* tier_of(const Tile& tile) {
    return std::array{"portable", "staged", "direct"}.at(static_cast<size_t>(tile.tier));
  }

  [[nodiscard]] bool has_many_rows(ir::Evaluator& sizes) const {
    return sizes.evaluate(bodies_.rows().extent) > kMostRowsOfReduction;
  }

  [[nodiscard]] Variant build(const Tile& tile, bool split) const {
    const auto [row_tiles, column_tiles, tiles, steps, steps_in_part, parts] =
        grid_of(tile, split, bodies_.batches(), bodies_.rows().extent, bodies_.columns().extent, bodies_.depth(),
                target_.tuning);
    const Size elements = ir::product(node_.shape);

    ShaderBuilder shader(target_, cat("gemm_", tier_of(tile), ".comp"), tile.threads);
    shader.set_workspace({type_, {parts, elements}});
    define_tile(shader, tile);
    shader.define("ROW_TILES", row_tiles);
    shader.define("COLUMN_TILES", column_tiles);
    shader.define("STEPS", steps);
    shader.define("STEPS_IN_PART", steps_in_part);
    shader.define("PARTS", parts);
    if (tile.is_direct()) {
      bodies_.write_direct_loads(shader, tile);
    } else {
      bodies_.write_staged_loads(shader, tile);
    }
    bodies_.write_store(shader, tile, parts, split);

    Variant variant{{shader.finish(tiles * parts, elements * bodies_.depth() * 2)}};
    if (split) {
      variant.dispatches.push_back(merge_parts(target_, ir::Reduction::kSum, type_, parts));
      variant.workspace_bytes = parts * elements * byte_size(type_, 1);
    }
    return variant;
  }

  void define_tile(ShaderBuilder& shader, const Tile& tile) const {
    const Size& rows = bodies_.rows().extent;
    const Size& columns = bodies_.columns().extent;
    shader.note_type(type_);
    shader.define("TOTAL", glsl_type(type_));
    shader.define("ROWS", rows);
    shader.define("COLUMNS", columns);
    shader.define("TILE_ROWS", tile.rows);
    shader.define("TILE_COLUMNS", tile.columns);
    shader.define("TILE_DEPTH", tile.depth);
    shader.define("BAND_TILES", constant_or(columns * bodies_.depth(), 0) > target_.tuning.cached_elements
                                    ? kBandRows / tile.rows
                                    : 1);
    shader.define("PREFETCH", tile.prefetch);
    shader.define("WHOLE_ROW_TILES", is_multiple(rows, tile.rows));
    shader.define("WHOLE_COLUMN_TILES", is_multiple(columns, tile.columns));
    shader.define(on_matrices_ ? "MATRICES_DOWN" : "BLOCKS_DOWN", tile.down);
    shader.define(on_matrices_ ? "MATRICES_ACROSS" : "BLOCKS_ACROSS", tile.across);
    if (on_matrices_) {
      shader.use_matrices();
      shader.define("DEPTH_LANES", tile.depth_lanes);
      shader.define("MATRICES_IN_STRIP", tile.strip);
    } else {
      shader.define("TOTAL4", glsl_vector_type(type_));
    }
  }

  Target target_;
  const ir::Node& node_;
  DType type_;
  bool on_matrices_;
  ProductBodies bodies_;
  std::vector<Tile> tiles_;
  std::vector<std::array<const Candidate*, 2>> listed_;  ///< For each tile: whole, and split.
};

}  // namespace

std::unique_ptr<Kernel> make_gemm(const Target& target) {
  const ir::Node& node = target.node();
  const auto* product = std::get_if<ir::Product>(&node.op);
  if (product == nullptr || !product->has_one_sum() || bits(product->a.type()) < 32) return nullptr;
  const ir::ProductAxes axes = axes_of(*product, node.shape);
  return is_thin(axes, node.shape) ? nullptr : std::make_unique<GemmKernel>(target, axes);
}

}  // namespace ortvk::kernels
