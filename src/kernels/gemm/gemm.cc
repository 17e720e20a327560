// Matrix products of many rows, and convolutions as implicit ones, in tiles.
#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include "ir/error.h"
#include "ir/rewrite.h"
#include "kernels/body.h"
#include "kernels/families.h"
#include "kernels/gemm/tiling.h"
#include "kernels/indexing.h"
#include "kernels/syntax.h"

namespace ortvk::kernels {

using ir::DType;
using ir::Expr;
using ir::Size;

namespace {

class ProductBodies {
 public:
  /// One operand, and the output axes that it alone depends on.
  struct Side {
    ir::Expr element;
    std::vector<size_t> axes;
    ir::Size extent;
    bool across = false;  ///< Whether its vectors run along `axes` rather than along the depth.
  };

  /// With `halves`, a vector is eight float16 values, and otherwise four of the product's type.
  ProductBodies(const Target& target, const ir::ProductAxes& axes, bool halves);

  /// For gemm_tiles.glsl.
  void write_staged_loads(ShaderBuilder& shader, const Tile& tile) const;
  /// For gemm_direct.comp. Neither side may lie across.
  void write_direct_loads(ShaderBuilder& shader, const Tile& tile) const;
  /// With `partial`, each of the parts stores its plain totals in the workspace.
  void write_store(ShaderBuilder& shader, const Tile& tile, const ir::Size& parts, bool partial) const;

  [[nodiscard]] const ir::Size& batches() const { return batches_; }
  [[nodiscard]] const Side& rows() const { return rows_; }
  [[nodiscard]] const Side& columns() const { return columns_; }
  [[nodiscard]] const ir::Size& depth() const { return depth_; }

 private:
  [[nodiscard]] Side side_of(const ir::Expr& element, const std::vector<size_t>& axes) const;
  [[nodiscard]] ir::Index batch_of(Body& body) const;
  /// Sets `axes` of `index` to the coordinates of their element number `position`.
  void place(ir::Index& index, const std::vector<size_t>& axes, const ir::Size& position) const;
  /// The vector that starts at this row or column and this depth. Past the depth it is zero.
  [[nodiscard]] std::vector<ir::Expr> vector_at(const Side& side, ir::Index index, const ir::Size& line,
                                                const ir::Size& depth) const;
  [[nodiscard]] int64_t chunk_width(const Tile& tile) const;

  Target target_;
  const ir::Node& node_;
  const ir::Product& product_;
  std::vector<size_t> batch_axes_;
  bool halves_;
  int64_t width_;
  ir::Size batches_;
  ir::Size depth_;
  Side rows_;
  Side columns_;
};

/// Past the edge, the `count` lines from `line` on repeat the last ones. The result is visibly not negative, which
/// makes dividing it cheaper.
Size clamped(const Size& line, int64_t count, const Size& extent, int tile_lines) {
  return is_multiple(extent, tile_lines) ? line : min(line / count, max(extent / count - 1, 0)) * count;
}

ProductBodies::ProductBodies(const Target& target, const ir::ProductAxes& axes, bool halves)
    : target_(target),
      node_(target.node()),
      product_(std::get<ir::Product>(node_.op)),
      batch_axes_(axes.batch),
      halves_(halves),
      width_(halves ? 8 : 4),
      batches_(ir::product(ir::permuted(node_.shape, axes.batch))),
      depth_(ir::product(product_.extents)),
      rows_(side_of(axes.swapped ? product_.b : product_.a, axes.rows)),
      columns_(side_of(axes.swapped ? product_.a : product_.b, axes.columns)) {}

ProductBodies::Side ProductBodies::side_of(const Expr& element, const std::vector<size_t>& axes) const {
  const bool along_depth = runs_along(target_, element, node_.shape.size() + innermost(product_.extents));
  const bool across = !along_depth && !axes.empty() && runs_along(target_, element, axes.back()) &&
                      is_multiple(node_.shape[axes.back()], width_);
  return {element, axes, ir::product(ir::permuted(node_.shape, axes)), across};
}

ir::Index ProductBodies::batch_of(Body& body) const {
  ir::Index index(node_.shape.size());
  place(index, batch_axes_, body.index("batch", batches_));
  return index;
}

void ProductBodies::place(ir::Index& index, const std::vector<size_t>& axes, const Size& position) const {
  const ir::Index coordinates = ir::unflatten(position, ir::permuted(node_.shape, axes));
  for (size_t i = 0; i < axes.size(); ++i) index[axes[i]] = coordinates[i];
}

std::vector<Expr> ProductBodies::vector_at(const Side& side, ir::Index index, const Size& line,
                                           const Size& depth) const {
  std::vector<Expr> elements;
  for (int64_t lane = 0; lane < width_; ++lane) {
    place(index, side.axes, side.across ? line + lane : line);
    const Size term = side.across ? depth : depth + lane;
    const Expr element = instantiate(side.element, ir::joined(index, ir::unflatten(term, product_.extents)));
    elements.push_back(ir::when(below(term, depth_), element));
  }
  return elements;
}

int64_t ProductBodies::chunk_width(const Tile& tile) const {
  return tile.is_direct() && tile.across % 2 == 1 ? 4 : width_;
}

void ProductBodies::write_staged_loads(ShaderBuilder& shader, const Tile& tile) const {
  shader.define("A_ACROSS", rows_.across);
  shader.define("B_ACROSS", columns_.across);
  for (const auto& [name, side] : {std::pair{"load_a", &rows_}, {"load_b", &columns_}}) {
    Body body(shader, name);
    const ir::Index batch = batch_of(body);
    const int64_t lines = side->across ? width_ : 1;
    const int64_t terms = width_ / lines;
    const Size line = body.index("outer", side->extent / lines) * lines;
    const Size step = body.index("step", ceil_div(depth_, tile.depth));
    const Size depth = step * tile.depth + body.index("inner", tile.depth / terms) * terms;
    std::vector<Expr> elements = vector_at(*side, batch, line, depth);
    if (halves_) {
      body.assign_halves("operand", std::move(elements));
    } else {
      for (size_t lane = 0; lane < elements.size(); ++lane) body.assign(cat("operand[", lane, "]"), elements[lane]);
    }
    body.finish();
  }
}

void ProductBodies::write_direct_loads(ShaderBuilder& shader, const Tile& tile) const {
  const Size steps = ceil_div(depth_, tile.depth);
  {
    Body body(shader, "fetch_a");
    const ir::Index batch = batch_of(body);
    const int at_once = tile.threads * 8 / tile.depth;
    const Size first_row = body.index("row_tile", ceil_div(rows_.extent, tile.rows)) * tile.rows;
    const Size row = first_row + body.index("line", at_once);
    const Size first_term = body.index("step", steps) * tile.depth;
    const Size depth = first_term + body.index("vector", tile.depth / 8) * 8;
    for (int slot = 0; slot < tile.rows / at_once; ++slot) {
      const Size line = clamped(row + slot * at_once, 1, rows_.extent, tile.rows);
      body.assign_halves(cat("a[", slot, "]"), vector_at(rows_, batch, line, depth));
    }
    body.finish();
  }
  Body body(shader, "fetch_b");
  const ir::Index batch = batch_of(body);
  const int64_t width = chunk_width(tile);
  const int strip_columns = tile.across * 16;
  Size column = body.index("strip", round_up(columns_.extent, tile.columns) / strip_columns) * strip_columns;
  column += body.index("pair", 4) * width;
  const Size in_pair = body.index("in_pair", 2);
  Size depth = body.index("step", steps) * tile.depth;
  depth += body.index("block", tile.depth / 32) * 32;
  depth += body.index("place", 4) * 8;
  for (int64_t i = 0; i < int64_t{2} * tile.across; ++i) {
    const Size chunk = column + 2 * i / width * 4 * width;
    const Size in_chunk = in_pair + 2 * i % width;
    const Size line = is_multiple(columns_.extent, width)
                          ? clamped(chunk, width, columns_.extent, tile.columns) + in_chunk
                          : clamped(chunk + in_chunk, 1, columns_.extent, tile.columns);
    body.assign_halves(cat("b[block * kOwnColumns + ", i, "]"), vector_at(columns_, batch, line, depth));
  }
  body.finish();
}

void ProductBodies::write_store(ShaderBuilder& shader, const Tile& tile, const Size& parts, bool partial) const {
  const int64_t width = chunk_width(tile);
  shader.define("WIDTH", width);
  shader.define("REPEATS_ROWS", !rows_.across);
  shader.define("REPEATS_CHUNKS", columns_.across || (tile.is_direct() && is_multiple(columns_.extent, width)));
  Body body(shader, "store");
  body.store_only_if("inside");
  ir::Index index = batch_of(body);
  place(index, rows_.axes, body.index("row", rows_.extent));
  const Size part = body.index("part", parts);
  const Size first = body.index("chunk", ceil_div(columns_.extent, width)) * width;
  for (int64_t lane = 0; lane < width; ++lane) {
    place(index, columns_.axes, first + lane);
    const Size position = ir::flatten(index, node_.shape);
    const Expr total = body.variable(cat("totals[", lane, "]"), product_.a.type());
    const Expr inside = below(first + lane, columns_.extent);
    if (partial) {
      body.store(kWorkspace, part * ir::product(node_.shape) + position, total, inside);
    } else {
      body.store(target_.value, position, epilogue(target_, index, total), inside);
    }
  }
  body.finish();
}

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
