// Attention for a few queries, as in decoding, where the work is to stream the keys and the values.
#include <algorithm>

#include "ir/error.h"
#include "kernels/attention/bodies.h"

namespace ortvk::kernels {

using ir::Expr;
using ir::Size;

namespace {

constexpr int kThreads = 128;
/// The threads that share a key, and the features that each loads at once.
constexpr int64_t kLanes = 8;
constexpr int64_t kWidth = 8;
constexpr int64_t kMostQueries = 8;
/// A step is bound by its latency, so short shaders on many workgroups beat those that share more loads.
constexpr int64_t kTileQueries = 2;
constexpr int kKeysAtOnce = 2;

int64_t vectors_of(int64_t features) { return ceil_div(Size(features), kLanes * kWidth).offset(); }

/// Zero if not even one query fits.
int64_t tile_queries(const AttentionBodies& bodies, const gpu::Traits& traits) {
  const int64_t features = vectors_of(std::max(bodies.attention().features, bodies.value_features())) * kLanes * kWidth;
  const int64_t shared_bytes = (kThreads / traits.subgroup_size + 1) * (features + 2) * 4;
  return std::min(bodies.queries().is(1) ? 1 : kTileQueries, traits.shared_bytes / shared_bytes);
}

/// An operand that chooses by the key between a cache and new rows gets a real branch, so that the usual side is a
/// plain load and the other costs nothing where it is not taken.
void write_operand(ShaderBuilder& shader, const AttentionBodies& bodies, const std::string& name,
                   AttentionBodies::Load load, size_t rank) {
  const Expr element = load.element;
  const auto by_key_alone = [&](ir::Dependence on) { return !on.on_axis(rank - 1) && !on.on_axis(rank + 1); };
  const bool branches = element.op() == ir::Op::kSelect && by_key_alone(element.operand(0).dependence());
  bodies.write_test(shader, "is_usual_" + name, branches ? element.operand(0) : ir::boolean(true));
  if (branches) {
    load.element = element.operand(2);
    bodies.write_load(shader, "other_" + name, load);
    load.element = element.operand(1);
  }
  bodies.write_load(shader, name, load);
}

void write_ending(ShaderBuilder& shader, const AttentionBodies& bodies, int parts, bool stores) {
  shader.define("PARTS", parts);
  if (parts > 1) shader.define("WORKSPACE", shader.buffer(kWorkspace, !stores));
  if (stores) {
    bodies.write_store(shader, 1);
  } else {
    shader.define("WIDTH", 1);
  }
}

}  // namespace

int choose_key_parts(const Target& target, ir::Evaluator& sizes) {
  const AttentionBodies bodies(target);
  const gpu::Traits& traits = target.traits;
  const int64_t queries = sizes.evaluate(bodies.queries());
  if (queries > kMostQueries || traits.subgroup_size < kLanes || kThreads % traits.subgroup_size != 0) return 0;
  const int64_t tile = tile_queries(bodies, traits);
  if (tile == 0) return 0;
  const int64_t groups = sizes.evaluate(bodies.batches() * ceil_div(bodies.queries(), tile));
  const int64_t keys = sizes.evaluate(bodies.attention().keys);
  const int64_t wanted = std::max(2 * traits.compute_units, 32);
  if (keys <= 128 || groups >= wanted) return 1;
  return keys > 512 && groups * 8 < wanted ? 32 : 8;
}

Variant build_split_attention(const Target& target, int parts) {
  const AttentionBodies bodies(target);
  const ir::Attention& attention = bodies.attention();
  const int64_t tile = tile_queries(bodies, target.traits);
  const int64_t key_depth = vectors_of(attention.features) * kLanes * kWidth;
  const int64_t value_depth = vectors_of(bodies.value_features()) * kLanes * kWidth;
  const size_t rank = target.node().shape.size();

  ShaderBuilder shader(target, "attention_split.comp", kThreads);
  shader.use_subgroups();
  shader.define("KEY_DEPTH", key_depth);
  shader.define("VALUE_DEPTH", value_depth);
  shader.define("KEYS_AT_ONCE", kKeysAtOnce);
  bodies.write_place(shader, tile);
  bodies.write_load(shader, "query", {attention.query, bodies.queries(), attention.features, key_depth, kWidth});
  write_operand(shader, bodies, "key", {attention.key, attention.keys, attention.features, key_depth, kWidth}, rank);
  write_operand(shader, bodies, "value",
                {attention.value, attention.keys, bodies.value_features(), value_depth, kWidth}, rank);
  bodies.write_score(shader, 1);
  write_ending(shader, bodies, parts, parts == 1);
  const Size groups = bodies.batches() * ceil_div(bodies.queries(), tile) * parts;
  Variant variant{{shader.finish(cat("attention.portable ", tile, " queries in ", parts), groups, bodies.flops())}};
  if (parts == 1) return variant;

  const Size lines = bodies.batches() * bodies.queries();
  ShaderBuilder merge(target, "attention_merge.comp", kThreads);
  merge.use_subgroups();
  merge.define("LINES", lines);
  merge.define("SCORE_WIDTH", 1);
  bodies.write_place(merge, 1);
  write_ending(merge, bodies, parts, true);
  variant.dispatches.push_back(
      merge.finish("reduce parts", ceil_div(lines * bodies.value_features(), kThreads / kLanes)));
  variant.workspace_bytes = lines * parts * (bodies.value_features() + 2) * 4;
  return variant;
}

}  // namespace ortvk::kernels
