#include <algorithm>
#include <utility>

#include "ir/error.h"
#include "ir/rewrite.h"
#include "kernels/body.h"
#include "kernels/families.h"
#include "kernels/indexing.h"
#include "kernels/product/tiling.h"
#include "kernels/syntax.h"

namespace ortvk::kernels {

using ir::DType;
using ir::Expr;
using ir::Size;

namespace {

/// With so few rows a product only streams its other operand, which a reduction does best.
constexpr int64_t kMostRowsOfReduction = 2;
/// Choices from here on are the reduction's own, shifted.
constexpr int kReductionChoices = 10000;

/// One operand, and the output axes that it alone depends on.
struct Side {
  Expr element;
  std::vector<size_t> axes;
  Size extent;
  bool across = false;  ///< Whether its vectors run along `axes` rather than along the depth.
};

class ProductKernel final : public Kernel {
 public:
  ProductKernel(const Target& target, const ir::ProductAxes& axes, std::unique_ptr<Kernel> reduction)
      : target_(target),
        node_(target.node()),
        product_(std::get<ir::Product>(node_.op)),
        reduction_(std::move(reduction)),
        batch_axes_(axes.batch),
        batches_(extent_of(axes.batch)),
        depth_(ir::product(product_.extents)),
        type_(product_.a.type()) {
    if (product_.half) tiles_ = matrix_tiles(target.traits);
    on_matrices_ = !tiles_.empty();
    if (!on_matrices_) tiles_ = portable_tiles(target.traits, byte_size(type_, 1));
    width_ = on_matrices_ ? 8 : 4;
    rows_ = side(axes.swapped ? product_.b : product_.a, axes.rows);
    columns_ = side(axes.swapped ? product_.a : product_.b, axes.columns);
    if (!ir::is_static(node_.domain())) {
      const auto or_else = [](const Size& size, int64_t large) { return size.is_constant() ? size.offset() : large; };
      const ProductSizes large{or_else(batches_, 64), or_else(rows_.extent, 1 << 17), or_else(columns_.extent, 1 << 12),
                               or_else(depth_, 1 << 12)};
      tiles_ = few_tiles(tiles_, large, target.traits);
    }
  }

  [[nodiscard]] int choose(ir::Evaluator& sizes) const override {
    const ProductSizes problem{sizes.evaluate(batches_), sizes.evaluate(rows_.extent), sizes.evaluate(columns_.extent),
                               sizes.evaluate(depth_)};
    if (problem.rows <= kMostRowsOfReduction) return kReductionChoices + reduction_->choose(sizes);
    const TileChoice choice = choose_tile(tiles_, problem, target_.traits);
    return static_cast<int>(choice.tile) * 2 + (choice.split ? 1 : 0);
  }

  [[nodiscard]] Variant build(int choice) const override {
    if (choice > kReductionChoices / 2) return reduction_->build(choice - kReductionChoices);
    const Tile& tile = tiles_.at(static_cast<size_t>(choice / 2));
    const bool split = choice % 2 == 1;
    const Size row_tiles = ceil_div(rows_.extent, tile.rows);
    const Size column_tiles = ceil_div(columns_.extent, tile.columns);
    const Size tiles = batches_ * row_tiles * column_tiles;
    const Size steps = ceil_div(depth_, tile.depth);
    const Size part_steps = split ? steps_in_part(tile, tiles, steps, target_.traits) : steps;
    const Size parts = split ? ceil_div(steps, part_steps) : 1;
    const Size elements = ir::product(node_.shape);

    ShaderBuilder shader(target_, on_matrices_ ? "product_khr.comp" : "product_portable.comp", tile.threads);
    shader.set_workspace({type_, {parts, elements}});
    define_tile(shader, tile);
    shader.define("ROWS", rows_.extent);
    shader.define("COLUMNS", columns_.extent);
    shader.define("ROW_TILES", row_tiles);
    shader.define("COLUMN_TILES", column_tiles);
    shader.define("STEPS", steps);
    shader.define("STEPS_IN_PART", part_steps);
    shader.define("PARTS", parts);
    write_load(shader, "load_a", rows_, tile);
    write_load(shader, "load_b", columns_, tile);
    write_store(shader, parts, split);

    const std::string label = cat(on_matrices_ ? "product.khr " : "product.portable ", tile.rows, "x", tile.columns,
                                  "x", tile.depth, split ? " split" : "");
    Variant variant{{shader.finish(label, tiles * parts, elements * depth_ * 2)}};
    if (split) {
      variant.dispatches.push_back(merge_parts(target_, ir::Reduction::kSum, type_, parts));
      variant.workspace_bytes = parts * elements * byte_size(type_, 1);
    }
    return variant;
  }

 private:
  [[nodiscard]] Size extent_of(const std::vector<size_t>& axes) const {
    return ir::product(ir::permuted(node_.shape, axes));
  }

  [[nodiscard]] Side side(const Expr& element, const std::vector<size_t>& axes) const {
    const bool along_depth = runs_along(target_, element, node_.shape.size() + innermost(product_.extents));
    const bool across = !along_depth && !axes.empty() && runs_along(target_, element, axes.back()) &&
                        is_multiple(node_.shape[axes.back()], width_);
    return {element, axes, extent_of(axes), across};
  }

  /// Sets `axes` of `index` to the coordinates of their element number `position`.
  void place(ir::Index& index, const std::vector<size_t>& axes, const Size& position) const {
    const ir::Index coordinates = ir::unflatten(position, ir::permuted(node_.shape, axes));
    for (size_t i = 0; i < axes.size(); ++i) index[axes[i]] = coordinates[i];
  }

  void define_tile(ShaderBuilder& shader, const Tile& tile) const {
    shader.note_type(type_);
    shader.define("TOTAL", glsl_type(type_));
    shader.define("WIDTH", width_);
    shader.define("TILE_ROWS", tile.rows);
    shader.define("TILE_COLUMNS", tile.columns);
    shader.define("TILE_DEPTH", tile.depth);
    shader.define("PREFETCH", tile.prefetch);
    shader.define("WHOLE_ROW_TILES", is_multiple(rows_.extent, tile.rows));
    shader.define("WHOLE_COLUMN_TILES", is_multiple(columns_.extent, tile.columns));
    shader.define("A_ACROSS", rows_.across);
    shader.define("B_ACROSS", columns_.across);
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

  void write_load(ShaderBuilder& shader, const char* name, const Side& side, const Tile& tile) const {
    Body body(shader, name);
    ir::Index index(node_.shape.size());
    place(index, batch_axes_, body.index("batch", batches_));
    const Size outer = body.index("outer", side.across ? side.extent / width_ : side.extent);
    const Size step = body.index("step", ceil_div(depth_, tile.depth));
    const Size inner = body.index("inner", side.across ? tile.depth : tile.depth / width_);
    std::vector<Expr> elements;
    for (int64_t lane = 0; lane < width_; ++lane) {
      place(index, side.axes, side.across ? outer * width_ + lane : outer);
      const Size depth = step * tile.depth + (side.across ? inner : inner * width_ + lane);
      const Expr element = instantiate(side.element, ir::joined(index, ir::unflatten(depth, product_.extents)));
      elements.push_back(ir::when(below(depth, depth_), element));
      if (!on_matrices_) body.assign(cat("operand[", lane, "]"), elements.back());
    }
    if (on_matrices_) body.assign_halves("operand", std::move(elements));
    body.finish();
  }

  void write_store(ShaderBuilder& shader, const Size& parts, bool partial) const {
    Body body(shader, "store");
    body.guard_stores("inside");
    ir::Index index(node_.shape.size());
    place(index, batch_axes_, body.index("batch", batches_));
    place(index, rows_.axes, body.index("row", rows_.extent));
    const Size part = body.index("part", parts);
    const Size first = body.index("chunk", ceil_div(columns_.extent, width_)) * width_;
    for (int64_t lane = 0; lane < width_; ++lane) {
      place(index, columns_.axes, first + lane);
      const Size position = ir::flatten(index, node_.shape);
      const Expr total = body.variable(cat("totals[", lane, "]"), type_);
      const Expr inside = below(first + lane, columns_.extent);
      if (partial) {
        body.store(kWorkspace, part * ir::product(node_.shape) + position, total, inside);
      } else {
        body.store(target_.value, position, epilogue(target_, index, total), inside);
      }
    }
    body.finish();
  }

  Target target_;
  const ir::Node& node_;
  const ir::Product& product_;
  std::unique_ptr<Kernel> reduction_;
  std::vector<size_t> batch_axes_;
  Size batches_;
  Size depth_;
  DType type_;
  std::vector<Tile> tiles_;
  bool on_matrices_ = false;
  int64_t width_ = 1;
  Side rows_;
  Side columns_;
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
