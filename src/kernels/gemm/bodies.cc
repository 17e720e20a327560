#include "kernels/gemm/bodies.h"

#include <utility>

#include "ir/error.h"
#include "ir/rewrite.h"
#include "kernels/indexing.h"

namespace ortvk::kernels {

using ir::Expr;
using ir::Size;

namespace {

/// Past the edge, the `count` lines from `line` on repeat the last ones. The result is visibly not negative, which
/// makes dividing it cheaper.
Size clamped(const Size& line, int64_t count, const Size& extent, int tile_lines) {
  return is_multiple(extent, tile_lines) ? line : min(line / count, max(extent / count - 1, 0)) * count;
}

}  // namespace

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
  body.guard_stores("inside");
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

}  // namespace ortvk::kernels
