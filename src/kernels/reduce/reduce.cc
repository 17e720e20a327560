#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include "ir/error.h"
#include "ir/rewrite.h"
#include "kernels/body.h"
#include "kernels/families.h"
#include "kernels/indexing.h"
#include "kernels/kernel.h"
#include "kernels/syntax.h"

namespace ortvk::kernels {

using ir::DType;
using ir::Expr;
using ir::Size;

namespace {

class WindowReduction {
 public:
  /// Nothing unless the terms are floats from a small window, of which neighbours share some loads. A thread takes
  /// `width` outputs along the innermost axis.
  static std::optional<WindowReduction> find(const Target& target, const ir::Reduce& reduce, int64_t width);

  /// How many neighbours a thread should take, or 0 if so few threads would leave the device idle.
  [[nodiscard]] int neighbours_for(ir::Evaluator& sizes) const;
  [[nodiscard]] bool takes(int neighbours, ir::Evaluator& sizes) const;
  [[nodiscard]] Variant build(int neighbours) const;

 private:
  WindowReduction(const Target& target, ir::Reduce reduce, int64_t width, size_t axis);

  [[nodiscard]] size_t count_loads(int neighbours) const;

  Target target_;
  ir::Reduce reduce_;
  int64_t width_;
  size_t axis_;  ///< Along which the neighbours lie.
  ir::Size elements_;
  int64_t taps_;  ///< In one line of the window.
};

constexpr int kThreads = 128;
constexpr int64_t kFewestTaps = 3;
constexpr int64_t kMostTaps = 11;
/// A line repeats the term up to 352 times.
constexpr int kMostOperations = 24;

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

constexpr int64_t kMostUnrolledTerms = 25;
constexpr int64_t kMostParts = 1024;

class ReduceKernel final : public Kernel {
 public:
  ReduceKernel(const Target& target, ir::Reduce reduce)
      : target_(target), node_(target.node()), reduce_(std::move(reduce)), type_(total_type(reduce_.term.type())) {
    const size_t rank = node_.shape.size();
    const size_t inner_term = innermost(reduce_.extents);
    const size_t inner_output = innermost(node_.shape);
    const Size terms = ir::product(reduce_.extents);
    along_terms_ = inner_term < reduce_.extents.size() && runs_along(target, reduce_.term, rank + inner_term);
    if (along_terms_) {
      term_width_ = width_dividing(reduce_.extents[inner_term], natural_width(target));
      // The few columns of a thin product share the loads of its other operand.
      if (const auto* product = std::get_if<ir::Product>(&node_.op); product != nullptr && inner_output < rank) {
        const ir::ProductAxes axes = axes_of(*product, node_.shape);
        const bool has_few = is_thin(axes, node_.shape) && axes.columns == std::vector{inner_output};
        output_width_ = has_few ? std::max<int64_t>(node_.shape[inner_output].offset(), 1) : 1;
      }
    } else if (inner_output < rank) {
      output_width_ = width_dividing(node_.shape[inner_output], natural_width(target));
    }
    chunks_ = ir::product(node_.shape) / output_width_;
    terms_ = terms / term_width_;
    threads_ = workgroup_size(target.capabilities, 256);
    if (!along_terms_ && !target.late) {
      if (auto window = WindowReduction::find(target, reduce_, output_width_)) window_.emplace(*std::move(window));
    }
    list_candidates();
  }

  /// Lets the term load from the workspace.
  void read_workspace(Storage storage) { workspace_ = std::move(storage); }

  [[nodiscard]] std::vector<Bid> bids(ir::Evaluator& sizes) const override {
    if (target_.late) return only(name_of(threads_, false));
    if (const int neighbours = window_ ? window_->neighbours_for(sizes) : 0) return only(window_name(neighbours));
    const int64_t chunks = sizes.evaluate(chunks_);
    const int64_t terms = sizes.evaluate(terms_);
    const int64_t few_terms = target_.tuning.few_terms;
    int lanes = 1;
    if (along_terms_ && terms >= 8) lanes = terms > 8 * few_terms ? 32 : 8;
    const auto is_underused = [&] {
      return chunks * lanes < target_.tuning.busy_threads() && terms > lanes * few_terms;
    };
    if (lanes == 1 && is_underused()) lanes = 8;
    // Where outputs are neighbours in memory, a workgroup should keep a few of them side by side.
    if (lanes == 8 && is_underused()) lanes = 32;
    if (is_underused() && (along_terms_ || chunks < 4)) lanes = threads_;
    return only(name_of(lanes, is_underused() && terms > few_terms * 4 * lanes));
  }

  /// `lanes` threads share an output's terms, and with `split` so do several workgroups.
  [[nodiscard]] Variant build(int lanes, bool split) const {
    const Size blocks = ceil_div(chunks_, threads_ / lanes);
    Size parts = 1;
    if (split) {
      const Size useful = min(terms_ / (target_.tuning.few_terms * lanes), kMostParts);
      parts = max(min(ceil_div(Size(target_.tuning.busy_threads() / threads_), max(blocks, 1)), useful), 1);
    }
    const Size elements = ir::product(node_.shape);
    ShaderBuilder shader(target_, "reduce.comp", threads_);
    if (lanes > 1 && bits(type_) == 32) shader.use_subgroups();
    shader.set_workspace(split ? Storage{type_, {parts, elements}} : workspace_);
    shader.note_type(type_);
    shader.define("TOTAL", glsl_type(type_));
    if (is_integer(type_) && bits(type_) == 64) shader.define("WIDE_TOTAL", 1);
    shader.define("REDUCTION", static_cast<int>(reduce_.reduction));
    shader.define("IDENTITY",
                  glsl_constant(type_, cast(identity_of(reduce_.reduction, reduce_.term.type()), type_)->constant));
    shader.define("LANES", lanes);
    shader.define("LANE_STRIDE", along_terms_ ? 1 : threads_ / lanes);
    shader.define("OUTPUT_WIDTH", output_width_);
    shader.define("CHUNKS", chunks_);
    shader.define("TERMS", terms_);
    shader.define("PARTS", parts);
    shader.define("UNROLLED", parts.is(1) && terms_.is_constant() && terms_.offset() <= kMostUnrolledTerms * lanes);
    write_accumulate(shader);
    write_store(shader, parts, split);

    const Size flops = elements * ir::product(reduce_.extents) * (node_.is<ir::Product>() ? 2 : 1);
    Variant variant{{shader.finish(blocks * parts, flops)}};
    if (split) {
      variant.dispatches.push_back(merge_parts(target_, reduce_.reduction, type_, parts));
      variant.workspace_bytes = parts * elements * byte_size(type_, 1);
    }
    return variant;
  }

 private:
  static std::string name_of(int lanes, bool split) {
    return "reduce/" + std::to_string(lanes) + (split ? "/split" : "");
  }
  static std::string window_name(int neighbours) { return "reduce.window/" + std::to_string(neighbours); }

  void list_candidates() {
    for (const int lanes : {1, 8, 32, threads_}) {
      if (target_.late && lanes != threads_) continue;
      list({name_of(lanes, false), [=, this] { return build(lanes, false); }});
      if (lanes >= 32 && !target_.late) list({name_of(lanes, true), [=, this] { return build(lanes, true); }});
    }
    if (!window_) return;
    for (const int neighbours : {2, 4}) {
      list({window_name(neighbours), [=, window = &*window_] { return window->build(neighbours); },
            [=, window = &*window_](ir::Evaluator& sizes) { return window->takes(neighbours, sizes); }});
    }
  }

  void write_accumulate(ShaderBuilder& shader) const {
    Body body(shader, "accumulate");
    const Size chunk = body.index("chunk", chunks_);
    const Size term = body.index("term", terms_);
    for (int64_t output = 0; output < output_width_; ++output) {
      const std::string name = cat("totals[", output, "]");
      const ir::Index outer = ir::unflatten(chunk * output_width_ + output, node_.shape);
      Expr total = body.variable(name, type_);
      for (int64_t lane = 0; lane < term_width_; ++lane) {
        const ir::Index axes = ir::joined(outer, ir::unflatten(term * term_width_ + lane, reduce_.extents));
        total = combine(reduce_.reduction, total, cast(instantiate(reduce_.term, axes), type_));
      }
      body.assign(name, total);
    }
    body.finish();
  }

  void write_store(ShaderBuilder& shader, const Size& parts, bool partial) const {
    Body body(shader, "store");
    const Size chunk = body.index("chunk", chunks_);
    const Size part = body.index("part", parts);
    for (int64_t output = 0; output < output_width_; ++output) {
      const Size position = chunk * output_width_ + output;
      const Expr total = body.variable(cat("totals[", output, "]"), type_);
      if (partial) {
        body.store(kWorkspace, part * ir::product(node_.shape) + position, total);
      } else {
        body.store(target_.value, position, epilogue(target_, ir::unflatten(position, node_.shape), total));
      }
    }
    body.finish();
  }

  Target target_;
  const ir::Node& node_;
  ir::Reduce reduce_;
  DType type_;
  Storage workspace_;
  std::optional<WindowReduction> window_;
  bool along_terms_ = false;
  int64_t term_width_ = 1;
  int64_t output_width_ = 1;
  Size chunks_;
  Size terms_;
  int threads_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> make_reduce(const Target& target) {
  const ir::Primitive& op = target.node().op;
  if (const auto* reduce = std::get_if<ir::Reduce>(&op)) return std::make_unique<ReduceKernel>(target, *reduce);
  const auto* product = std::get_if<ir::Product>(&op);
  if (product == nullptr || !product->has_one_sum()) return nullptr;
  return std::make_unique<ReduceKernel>(target,
                                        ir::Reduce{ir::Reduction::kSum, product->extents, product->a * product->b});
}

Dispatch merge_parts(const Target& target, ir::Reduction reduction, DType type, const Size& parts) {
  const ir::Shape& shape = target.node().shape;
  const Size position = ir::flatten(ir::axes_over(shape), shape);
  ReduceKernel merge(target,
                     {reduction, {parts}, ir::load(kWorkspace, type, {Size::axis(shape.size(), parts), position})});
  merge.read_workspace({type, {parts, ir::product(shape)}});
  // A product has few parts and many outputs; a reduction is split only when it has few outputs.
  Dispatch dispatch = std::move(merge.build(target.node().is<ir::Product>() ? 1 : 32, false).dispatches.front());
  dispatch.stage = "merge";
  dispatch.flops = 0;
  return dispatch;
}

}  // namespace ortvk::kernels
