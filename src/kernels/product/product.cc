#include <utility>

#include "ir/error.h"
#include "kernels/families.h"
#include "kernels/product/bodies.h"
#include "kernels/product/tiling.h"
#include "kernels/syntax.h"

namespace ortvk::kernels {

using ir::DType;
using ir::Size;

namespace {

/// With so few rows a product only streams its other operand, which a reduction does best.
constexpr int64_t kMostRowsOfReduction = 2;
/// Choices from here on are the reduction's own, shifted.
constexpr int kReductionChoices = 10000;
/// An operand with more elements does not stay in the cache while the rows go by.
constexpr int64_t kMostCachedElements = 8 << 20;
constexpr int kBandRows = 1024;

int64_t constant_or(const Size& size, int64_t otherwise) { return size.is_constant() ? size.offset() : otherwise; }

class ProductKernel final : public Kernel {
 public:
  ProductKernel(const Target& target, const ir::ProductAxes& axes, std::unique_ptr<Kernel> reduction)
      : target_(target),
        node_(target.node()),
        reduction_(std::move(reduction)),
        type_(std::get<ir::Product>(node_.op).a.type()),
        on_matrices_(std::get<ir::Product>(node_.op).half && !matrix_tiles(target.traits, false).empty()),
        bodies_(target, axes, on_matrices_) {
    const bool along_depth = !bodies_.rows().across && !bodies_.columns().across;
    tiles_ =
        on_matrices_ ? matrix_tiles(target.traits, along_depth) : portable_tiles(target.traits, byte_size(type_, 1));
    if (!ir::is_static(node_.domain())) {
      const ProductSizes large{constant_or(bodies_.batches(), 64), constant_or(bodies_.rows().extent, 1 << 17),
                               constant_or(bodies_.columns().extent, 1 << 12), constant_or(bodies_.depth(), 1 << 11)};
      tiles_ = few_tiles(tiles_, large, target.traits);
    }
  }

  [[nodiscard]] int choose(ir::Evaluator& sizes) const override {
    const ProductSizes problem{sizes.evaluate(bodies_.batches()), sizes.evaluate(bodies_.rows().extent),
                               sizes.evaluate(bodies_.columns().extent), sizes.evaluate(bodies_.depth())};
    if (problem.rows <= kMostRowsOfReduction) return kReductionChoices + reduction_->choose(sizes);
    if (const auto variant = target_.traits.variant) return *variant % (2 * static_cast<int>(tiles_.size()));
    const TileChoice choice = choose_tile(tiles_, problem, target_.traits);
    return static_cast<int>(choice.tile) * 2 + (choice.split ? 1 : 0);
  }

  [[nodiscard]] Variant build(int choice) const override {
    if (choice > kReductionChoices / 2) return reduction_->build(choice - kReductionChoices);
    const Tile& tile = tiles_.at(static_cast<size_t>(choice / 2));
    const bool split = choice % 2 == 1;
    const auto [row_tiles, column_tiles, tiles, steps, steps_in_part, parts] =
        grid_of(tile, split, bodies_.batches(), bodies_.rows().extent, bodies_.columns().extent, bodies_.depth(),
                target_.traits);
    const Size elements = ir::product(node_.shape);

    const char* tier = tile.direct ? "direct" : (on_matrices_ ? "khr" : "portable");
    ShaderBuilder shader(target_, cat("product_", tier, ".comp"), tile.threads);
    shader.set_workspace({type_, {parts, elements}});
    define_tile(shader, tile);
    shader.define("ROW_TILES", row_tiles);
    shader.define("COLUMN_TILES", column_tiles);
    shader.define("STEPS", steps);
    shader.define("STEPS_IN_PART", steps_in_part);
    shader.define("PARTS", parts);
    if (tile.direct) {
      bodies_.write_direct_loads(shader, tile);
    } else {
      bodies_.write_staged_loads(shader, tile);
    }
    bodies_.write_store(shader, tile, parts, split);

    const std::string label = cat(on_matrices_ ? "product.khr " : "product.portable ", tile.rows, "x", tile.columns,
                                  "x", tile.depth, tile.direct ? " direct" : "", split ? " split" : "");
    Variant variant{{shader.finish(label, tiles * parts, elements * bodies_.depth() * 2)}};
    if (split) {
      variant.dispatches.push_back(merge_parts(target_, ir::Reduction::kSum, type_, parts));
      variant.workspace_bytes = parts * elements * byte_size(type_, 1);
    }
    return variant;
  }

 private:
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
    shader.define("BAND_TILES",
                  constant_or(columns * bodies_.depth(), 0) > kMostCachedElements ? kBandRows / tile.rows : 1);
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
  std::unique_ptr<Kernel> reduction_;
  DType type_;
  bool on_matrices_;
  ProductBodies bodies_;
  std::vector<Tile> tiles_;
};

}  // namespace

std::unique_ptr<Kernel> make_product(const Target& target) {
  const ir::Node& node = target.node();
  const auto& product = std::get<ir::Product>(node.op);
  const ir::ProductAxes axes = axes_of(product, node.shape);
  auto reduction = make_reduce(target, {ir::Reduction::kSum, product.extents, product.a * product.b});
  if (is_thin(axes, node.shape) || bits(product.a.type()) < 32) return reduction;
  return std::make_unique<ProductKernel>(target, axes, std::move(reduction));
}

}  // namespace ortvk::kernels
