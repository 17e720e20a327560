#include "kernels/attention/bodies.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "ir/error.h"
#include "ir/rewrite.h"
#include "kernels/indexing.h"

namespace ortvk::kernels {

using ir::DType;
using ir::Expr;
using ir::Size;

AttentionBodies::AttentionBodies(const Target& target)
    : target_(target),
      node_(target.node()),
      attention_(std::get<ir::Attention>(node_.op)),
      batch_shape_(node_.shape.begin(), node_.shape.end() - 2) {}

Size AttentionBodies::flops() const {
  return batches() * queries() * attention_.keys * (2 * (attention_.features + value_features()));
}

ir::Index AttentionBodies::batch_of(Body& body) const {
  return ir::unflatten(body.index("batch", batches()), batch_shape_);
}

void AttentionBodies::write_place(ShaderBuilder& shader, int64_t tile_queries) const {
  const bool ranged = attention_.end_key.defined();
  shader.define("TILE_QUERIES", tile_queries);
  shader.define("QUERY_TILES", ceil_div(queries(), tile_queries));
  shader.define("QUERIES", queries());
  shader.define("KEYS", attention_.keys);
  shader.define("VALUE_FEATURES", value_features());
  shader.define("ZERO_MASKED_ROWS", ranged || attention_.zero_rows == ir::ZeroRows::kMasked);
  shader.define("ZERO_NAN_ROWS", attention_.zero_rows == ir::ZeroRows::kNaN);
  shader.define("RANGED", ranged);
  shader.define("HAS_SINK", attention_.sink.defined());
  const auto write = [&](const char* name, const Expr& expr, DType type) {
    if (!expr.defined()) return;
    Body body(shader, name);
    const ir::Index batch = batch_of(body);
    const ir::Index axes = ir::joined(batch, ir::Index{body.index("query", queries()), 0, 0, 0});
    body.assign("result", cast(instantiate(expr, axes), type));
    body.finish();
  };
  write("first_key", attention_.first_key, DType::kI32);
  write("end_key", attention_.end_key, DType::kI32);
  write("sink", attention_.sink, DType::kF32);
}

// An operand depends on one of the two line axes and one of the two feature axes, so both of each can be given.
void AttentionBodies::write_load(ShaderBuilder& shader, const std::string& name, const Load& load) const {
  Body body(shader, name);
  const ir::Index batch = batch_of(body);
  const Size line = body.index("line", load.lines);
  const Size first = body.index("vector", load.depth / load.width) * load.width;
  std::vector<Expr> elements;
  for (int64_t lane = 0; lane < load.width; ++lane) {
    const Size feature = first + lane;
    const Expr element = instantiate(load.element, ir::joined(batch, ir::Index{line, feature, line, feature}));
    elements.push_back(ir::when(below(feature, load.features), element));
    if (!load.as_halves) body.assign(cat("operand[", lane, "]"), elements.back());
  }
  if (load.as_halves) body.assign_packed("operand", DType::kF16, std::move(elements));
  body.finish();
}

void AttentionBodies::write_test(ShaderBuilder& shader, const std::string& name, const Expr& condition) const {
  Body body(shader, name);
  const ir::Index batch = batch_of(body);
  const ir::Index axes = ir::joined(batch, ir::Index{0, 0, body.index("line", attention_.keys), 0});
  body.assign("holds", instantiate(condition, axes));
  body.finish();
}

bool AttentionBodies::has_whole_chunks(const Expr& load, int64_t width) const {
  const size_t key = node_.shape.size();
  const auto has_key = [&](const Size& coordinate) { return coordinate.dependence().on_axis(key); };
  return width > 1 && load.operand(0).is(1) && ir::loads_in(load).size() == 1 &&
         std::ranges::count_if(load->sizes, has_key) == 1 &&
         same(load->sizes.back(), Size::axis(key, attention_.keys)) &&
         is_multiple(target_.graph[load->id].shape.back(), width);
}

void AttentionBodies::write_score(ShaderBuilder& shader, int64_t width) const {
  Body body(shader, "score");
  const ir::Index batch = batch_of(body);
  const Size query = body.index("query", queries());
  const Size first = body.index("chunk", width == 1 ? attention_.keys : ceil_div(attention_.keys, width)) * width;
  // Where a tensor's lines are whole chunks, it is read past the last key too, so that its loads can be joined.
  std::vector<Expr> padded = ir::loads_in(attention_.score);
  std::erase_if(padded, [&](const Expr& load) { return !has_whole_chunks(load, width); });
  for (int64_t lane = 0; lane < width; ++lane) {
    const std::string name = cat("scores[", lane, "]");
    const Expr dot = body.variable(name, DType::kF32);
    const ir::Index axes = ir::joined(batch, ir::Index{query, 0, first + lane, 0});
    const auto stand_in = [&](size_t i) { return ir::local(-1 - static_cast<int>(i), padded[i].type()); };
    Expr score = instantiate(attention_.score, axes, {&dot, 1});
    for (size_t i = 0; i < padded.size(); ++i) score = ir::replace(score, instantiate(padded[i], axes), stand_in(i));
    score = ir::branch(below(first + lane, attention_.keys), score, identity_of(ir::Reduction::kMax, DType::kF32));
    for (size_t i = 0; i < padded.size(); ++i) score = ir::replace(score, stand_in(i), instantiate(padded[i], axes));
    body.assign(name, score);
  }
  body.finish();
  shader.define("SCORE_WIDTH", width);
}

void AttentionBodies::write_store(ShaderBuilder& shader, int64_t width) const {
  Body body(shader, "store");
  const ir::Index batch = batch_of(body);
  const Size query = body.index("query", queries());
  const Size first = body.index("chunk", ceil_div(Size(value_features()), width)) * width;
  for (int64_t lane = 0; lane < width; ++lane) {
    const ir::Index index = ir::joined(batch, ir::Index{query, first + lane});
    const Expr total = body.variable(cat("totals[", lane, "]"), DType::kF32);
    body.store(target_.value, ir::flatten(index, node_.shape), epilogue(target_, index, total),
               below(first + lane, value_features()));
  }
  body.finish();
  shader.define("WIDTH", width);
}

}  // namespace ortvk::kernels
