#include "kernels/reduce/window.h"

#include <utility>

#include "ir/error.h"
#include "ir/rewrite.h"
#include "kernels/body.h"
#include "kernels/indexing.h"
#include "kernels/syntax.h"

namespace ortvk::kernels {

using ir::DType;
using ir::Expr;
using ir::Size;

namespace {

constexpr int kThreads = 128;
constexpr int64_t kFewestTaps = 3;
constexpr int64_t kMostTaps = 11;
/// A line repeats the term up to 352 times.
constexpr int kMostOperations = 24;

}  // namespace

WindowReduction::WindowReduction(const Target& target, ir::Reduce reduce, int64_t width, size_t axis)
    : target_(target),
      reduce_(std::move(reduce)),
      width_(width),
      axis_(axis),
      elements_(ir::product(target.node().shape)),
      taps_(reduce_.extents[innermost(reduce_.extents)].offset()) {}

std::optional<WindowReduction> WindowReduction::find(const Target& target, const ir::Reduce& reduce, int64_t width) {
  const ir::Shape& shape = target.node().shape;
  const size_t inner = innermost(shape);
  const size_t axis = innermost(std::span(shape).first(inner));
  const size_t tap_axis = innermost(reduce.extents);
  if (width == 1 || axis == inner || tap_axis == reduce.extents.size() || !ir::is_static(reduce.extents) ||
      reduce.term.type() != DType::kF32 || count_operations(reduce.term) > kMostOperations) {
    return std::nullopt;
  }
  WindowReduction window(target, reduce, width, axis);
  if (window.taps_ < kFewestTaps || window.taps_ > kMostTaps) return std::nullopt;
  return window.count_loads(2) < 2 * window.count_loads(1) ? std::optional(std::move(window)) : std::nullopt;
}

size_t WindowReduction::count_loads(int neighbours) const {
  const ir::Shape& shape = target_.node().shape;
  ir::HashSet loads;
  for (int neighbour = 0; neighbour < neighbours; ++neighbour) {
    ir::Index index = ir::axes_over(shape);
    index[axis_] += neighbour;
    for (int64_t tap = 0; tap < taps_; ++tap) {
      const Expr term = instantiate(reduce_.term, ir::joined(index, ir::unflatten(tap, reduce_.extents)));
      for (const Expr& load : ir::loads_in(term)) loads.insert(load.hash());
    }
  }
  return loads.size();
}

int WindowReduction::neighbours_for(ir::Evaluator& sizes) const {
  const int64_t chunks = sizes.evaluate(elements_) / width_;
  for (const int neighbours : {4, 2}) {
    // The shader grows with the neighbours, and the saving with the taps.
    const int64_t wanted = target_.tuning.busy_threads() * (neighbours == 4 ? 8 : 1) / (taps_ > 3 ? 4 : 1);
    if (takes(neighbours, sizes) && chunks >= wanted) return neighbours;
  }
  return 0;
}

bool WindowReduction::takes(int neighbours, ir::Evaluator& sizes) const {
  return sizes.evaluate(target_.node().shape[axis_]) >= neighbours;
}

Variant WindowReduction::build(int neighbours) const {
  const ir::Node& node = target_.node();
  const size_t inner = innermost(node.shape);
  const Size& extent = node.shape[axis_];
  const Size outer = ir::product(std::span(node.shape).first(axis_));
  const Size chunks = node.shape[inner] / width_;
  const Size blocks = ceil_div(extent, neighbours);
  const Size lines = ir::product(reduce_.extents) / taps_;

  ShaderBuilder shader(target_, "window.comp", kThreads);
  shader.define("IDENTITY", glsl_constant(DType::kF32, identity_of(reduce_.reduction, DType::kF32)->constant));
  shader.define("OUTER", outer);
  shader.define("EXTENT", extent);
  shader.define("BLOCKS", blocks);
  shader.define("CHUNKS", chunks);
  shader.define("NEIGHBOURS", neighbours);
  shader.define("WIDTH", width_);
  shader.define("LINES", lines);
  shader.define("UNROLLED", lines.offset() * taps_ <= kMostTaps);
  for (const bool stores : {false, true}) {
    Body body(shader, stores ? "store" : "accumulate");
    ir::Index index = ir::unflatten(body.index("outer", outer), std::span(node.shape).first(axis_));
    index.resize(node.shape.size());
    const Size first = body.index("first", extent - neighbours + 1);
    const Size first_lane = body.index("chunk", chunks) * width_;
    const Size first_tap = body.index("line", lines) * taps_;
    for (int64_t output = 0; output < neighbours * width_; ++output) {
      index[axis_] = first + output / width_;
      index[inner] = first_lane + output % width_;
      const std::string name = cat("totals[", output, "]");
      Expr total = body.variable(name, DType::kF32);
      if (stores) {
        body.store(target_.value, ir::flatten(index, node.shape), epilogue(target_, index, total));
        continue;
      }
      for (int64_t tap = 0; tap < taps_; ++tap) {
        const ir::Index axes = ir::joined(index, ir::unflatten(first_tap + tap, reduce_.extents));
        total = combine(reduce_.reduction, total, instantiate(reduce_.term, axes));
      }
      body.assign(name, total);
    }
    body.finish();
  }
  const Size flops = ir::product(node.domain()) * (node.is<ir::Product>() ? 2 : 1);
  return {{shader.finish(ceil_div(outer * blocks * chunks, kThreads), flops)}};
}

}  // namespace ortvk::kernels
