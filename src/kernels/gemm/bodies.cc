#include "kernels/gemm/bodies.h"

#include <algorithm>
#include <utility>

#include "ir/codes.h"
#include "ir/error.h"
#include "ir/rewrite.h"
#include "kernels/indexing.h"

namespace ortvk::kernels {

using ir::DType;
using ir::Expr;
using ir::Size;

namespace {

/// Past the edge, the `count` lines from `line` on repeat the last ones. The result is visibly not negative, which
/// makes dividing it cheaper.
Size clamped(const Size& line, int64_t count, const Size& extent, int tile_lines) {
  return is_multiple(extent, tile_lines) ? line : min(line / count, max(extent / count - 1, 0)) * count;
}

}  // namespace

ProductBodies::ProductBodies(const Target& target, const ir::ProductAxes& axes, const Arithmetic& arithmetic)
    : target_(target),
      node_(target.node()),
      product_(std::get<ir::Product>(node_.op)),
      batch_axes_(axes.batch),
      arithmetic_(arithmetic),
      width_(arithmetic.on_matrices() ? 8 : 4),
      batches_(ir::product(ir::permuted(node_.shape, axes.batch))),
      depth_(ir::product(product_.extents)),
      rows_(side_of(axes.swapped ? product_.b : product_.a, axes.rows)),
      columns_(side_of(axes.swapped ? product_.a : product_.b, axes.columns)) {}

ProductBodies::Side ProductBodies::side_of(const Expr& element, const std::vector<size_t>& axes) const {
  const auto bytes = arithmetic_.words == Words::kBytes ? byte_operand(element, node_.shape.size()) : std::nullopt;
  const Expr& stored = bytes ? bytes->code : element;
  const bool along_depth = arithmetic_.words == Words::kByteBlocks || &arithmetic_ == &kStagedInt8 ||
                           runs_along(target_, stored, node_.shape.size() + innermost(product_.extents));
  const bool across = !along_depth && !axes.empty() && runs_along(target_, stored, axes.back()) &&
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

std::vector<Expr> ProductBodies::vector_at(const Side& side, const Expr& element, ir::Index index, const Size& line,
                                           const Size& depth) const {
  const int64_t terms = arithmetic_.vector_terms() / (side.across ? width_ : 1);
  std::vector<Expr> elements;
  for (int64_t lane = 0; lane < arithmetic_.vector_terms(); ++lane) {
    place(index, side.axes, line + lane / terms);
    const Size term = depth + lane % terms;
    const ir::Index axes = ir::joined(index, ir::unflatten(term, product_.extents));
    elements.push_back(ir::when(below(term, depth_), instantiate(element, axes)));
  }
  return elements;
}

bool ProductBodies::has_coded_columns() const {
  const Expr& weight = columns_.element;
  if (arithmetic_.words != Words::kHalves || columns_.across || product_.extents.size() != 1 ||
      !widens_in_halves(target_.graph, weight) || !depth_.is_constant() || depth_.is(0) || !is_multiple(depth_, 8)) {
    return false;
  }
  const auto at = [&](const Expr& x, int64_t lane) {
    const Size vector = Size::axis(node_.shape.size(), depth_ / 8);
    return ir::substitute(x, ir::joined(ir::axes_over(node_.shape), ir::Index{vector * 8 + lane}));
  };
  const Expr first = at(weight, 0);
  if (first.op() != ir::Op::kDequantize) return false;
  const Size start = target_.graph.position(first.operand(0));
  for (int64_t lane = 1; lane < 8; ++lane) {
    const Expr own = at(weight, lane);
    if (own.op() != ir::Op::kDequantize || !own.operand(0).operand(0).is(1) ||
        !same(target_.graph.position(own.operand(0)), start + lane) || !same(own.operand(1), first.operand(1)) ||
        !same(own.operand(2), first.operand(2))) {
      return false;
    }
  }
  return is_multiple(start, 8);
}

void ProductBodies::define_codes(ShaderBuilder& shader) const {
  shader.define("B_CODED", is_coded_);
  if (is_coded_) shader.define("B_SIGNED", is_signed_integer(columns_.element.operand(0).type()));
}

void ProductBodies::write_vector(Body& body, const std::string& target, const Side& side, const ir::Index& batch,
                                 const Size& line, const Size& depth) const {
  if (arithmetic_.words == Words::kPlain || arithmetic_.pieces > 1) {
    for (int lane = 0; const Expr& each : vector_at(side, side.element, batch, line, depth)) {
      body.assign(cat(target, "[", lane++, "]"), each);
    }
    return;
  }
  if (!is_coded_ || &side != &columns_) {
    const DType type = arithmetic_.words == Words::kPieces ? DType::kBF16 : DType::kF16;
    body.assign_packed(target, type, vector_at(side, side.element, batch, line, depth));
    return;
  }
  // Past the depth the last codes repeat, with a scale of zero.
  const Expr inside = below(depth, depth_);
  const Size first = inside.is(1) ? depth : min(depth / 8, depth_ / 8 - 1) * 8;
  ir::Index index = batch;
  place(index, side.axes, line);
  const auto at = [&](size_t part, int64_t lane) {
    return instantiate(side.element.operand(part), ir::joined(index, ir::Index{first + lane}));
  };
  std::vector<Expr> codes;
  for (int64_t lane = 0; lane < 8; ++lane) codes.push_back(at(0, lane));
  body.assign_bits(target + ".x", std::move(codes));
  body.assign(target + ".y", bitcast(at(1, 0), DType::kF32, DType::kU32));
  body.assign_bits(target + ".z", {ir::when(inside, at(2, 0))});
}

/// A term that is absent gets the zero point as its code.
void ProductBodies::write_bytes(Body& body, const Side& side, const ir::Index& batch, const Size& line,
                                const Size& depth) const {
  const ir::ByteOperand bytes = byte_operand(side.element, node_.shape.size()).value();
  const DType type = is_signed_integer(bytes.code.type()) ? DType::kI8 : DType::kU8;
  body.assign_packed("operand", type,
                     vector_at(side, ir::when(bytes.present, cast(bytes.code, type)), batch, line, depth));
  if (bytes.zero.is(0)) return;
  std::vector<Expr> fillers = vector_at(side, bytes.present, batch, line, depth);
  ir::Index index = batch;
  for (size_t lane = 0; lane < fillers.size(); ++lane) {
    place(index, side.axes, side.across ? line + lane / 4 : line);
    fillers[lane] = select(fillers[lane], 0, cast(instantiate(bytes.zero, index), type));
  }
  body.assign_packed("const uvec4 fillers", type, std::move(fillers));
  body.append("  operand |= fillers;\n");
}

void ProductBodies::write_zeros(ShaderBuilder& shader, const Side& side, const std::string& letter) const {
  const ir::ByteOperand bytes = byte_operand(side.element, node_.shape.size()).value();
  // Where the device multiplies only signed by unsigned bytes, the rows are the unsigned ones.
  const bool becomes_signed =
      &side == &columns_ || arithmetic_.on_matrices() || target_.capabilities.byte_dots == gpu::ByteDots::kSigned;
  const int shift = (is_signed_integer(bytes.code.type()) ? 128 : 0) - (becomes_signed ? 128 : 0);
  Body body(shader, "zero_" + letter);
  ir::Index index = batch_of(body);
  place(index, side.axes, body.index("line", side.extent));
  const Expr zero = instantiate(bytes.zero, index) + shift;
  body.assign("zero", zero);
  body.finish();
  shader.define("FLIPS_" + letter, shift != 0);
  shader.define("HAS_ZERO_" + letter, !zero.is(0));
  shader.define("IS_SIGNED_" + letter, becomes_signed);
}

void ProductBodies::write_scales(ShaderBuilder& shader, const Side& side, const std::string& letter,
                                 const Tile& tile) const {
  Body body(shader, "scale_" + letter);
  ir::Index index = batch_of(body);
  place(index, side.axes, body.index("line", side.extent));
  index.push_back(body.index("step", depth_ / tile.depth) * tile.depth);
  body.assign("scale", instantiate(side.element.operand(2), index));
  body.finish();
}

int64_t ProductBodies::chunk_width(const Tile& tile) const {
  return tile.is_direct() && tile.across % 2 == 1 ? 4 : width_;
}

void ProductBodies::write_staged_loads(ShaderBuilder& shader, const Tile& tile) const {
  define_codes(shader);
  shader.define("A_ACROSS", rows_.across);
  shader.define("B_ACROSS", columns_.across);
  for (const auto& [letter, side] : {std::pair{"A", &rows_}, {"B", &columns_}}) {
    Body body(shader, cat("load_", letter));
    const ir::Index batch = batch_of(body);
    const int64_t lines = side->across ? width_ : 1;
    const int64_t terms = arithmetic_.vector_terms() / lines;
    const Size line = body.index("outer", side->extent / lines) * lines;
    const Size step = body.index("step", ceil_div(depth_, tile.depth));
    const Size depth = step * tile.depth + body.index("inner", tile.depth / terms) * terms;
    const Expr& element = side->element;
    if (arithmetic_.words == Words::kBytes) {
      write_bytes(body, *side, batch, line, depth);
      write_zeros(shader, *side, letter);
    } else if (arithmetic_.words == Words::kByteBlocks) {
      const Expr& zero = element.operand(1);
      const Expr whole_zero = cast(zero.op() == ir::Op::kCast ? zero.operand(0) : zero, DType::kI32);
      const Expr centered = zero.is(0) ? element.operand(0) : cast(element.operand(0), DType::kI32) - whole_zero;
      body.assign_packed("operand", DType::kI8, vector_at(*side, cast(centered, DType::kI8), batch, line, depth));
      write_scales(shader, *side, letter, tile);
    } else {
      write_vector(body, "operand", *side, batch, line, depth);
    }
    body.finish();
  }
}

void ProductBodies::write_direct_loads(ShaderBuilder& shader, const Tile& tile) const {
  define_codes(shader);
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
      write_vector(body, cat("a[", slot, "]"), rows_, batch, line, depth);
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
    write_vector(body, cat("b[block * kOwnColumns + ", i, "]"), columns_, batch, line, depth);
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

}  // namespace ortvk::kernels
