// Attention for a few queries, as in decoding, where the work is to stream the keys and the values.
#include <algorithm>

#include "ir/error.h"
#include "kernels/attention/bodies.h"
#include "kernels/families.h"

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
/// For each vector of a key's features, in the shader that is not lean.
constexpr int64_t kRegistersForVector = 80;

int64_t vectors_of(int64_t features) { return ceil_div(Size(features), kLanes * kWidth).offset(); }

/// Zero if the device cannot take even one.
int64_t tile_queries(const AttentionBodies& bodies, const gpu::Capabilities& device) {
  if (device.subgroup_size < kLanes || kThreads % device.subgroup_size != 0) return 0;
  const int64_t features = vectors_of(std::max(bodies.attention().features, bodies.value_features())) * kLanes * kWidth;
  const int64_t shared_bytes = (kThreads / device.subgroup_size + 1) * (features + 2) * 4;
  return std::min(bodies.queries().is(1) ? 1 : kTileQueries, device.shared_bytes / shared_bytes);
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

/// `parts` workgroups share the keys. A lean shader takes one query and one key at a time.
Variant build_split(const Target& target, const AttentionBodies& bodies, int64_t tile, int parts, bool lean) {
  if (lean) tile = 1;
  const ir::Attention& attention = bodies.attention();
  const int64_t key_depth = vectors_of(attention.features) * kLanes * kWidth;
  const int64_t value_depth = vectors_of(bodies.value_features()) * kLanes * kWidth;
  const size_t rank = target.node().shape.size();

  ShaderBuilder shader(target, "attention_decoding.comp", kThreads);
  shader.use_subgroups();
  shader.define("KEY_DEPTH", key_depth);
  shader.define("VALUE_DEPTH", value_depth);
  shader.define("KEYS_AT_ONCE", lean ? 1 : kKeysAtOnce);
  bodies.write_place(shader, tile);
  bodies.write_load(shader, "query", {attention.query, bodies.queries(), attention.features, key_depth, kWidth});
  write_operand(shader, bodies, "key", {attention.key, attention.keys, attention.features, key_depth, kWidth}, rank);
  write_operand(shader, bodies, "value",
                {attention.value, attention.keys, bodies.value_features(), value_depth, kWidth}, rank);
  bodies.write_score(shader, 1);
  write_ending(shader, bodies, parts, parts == 1);
  const Size groups = bodies.batches() * ceil_div(bodies.queries(), tile) * parts;
  Variant variant{{shader.finish(groups, bodies.flops())}};
  if (parts == 1) return variant;

  const Size lines = bodies.batches() * bodies.queries();
  ShaderBuilder merge(target, "attention_merge.comp", kThreads);
  merge.use_subgroups();
  merge.define("LINES", lines);
  merge.define("SCORE_WIDTH", 1);
  bodies.write_place(merge, 1);
  write_ending(merge, bodies, parts, true);
  variant.dispatches.push_back(merge.finish(ceil_div(lines * bodies.value_features(), kThreads / kLanes), 0, "merge"));
  variant.workspace_bytes = lines * parts * (bodies.value_features() + 2) * 4;
  return variant;
}

class DecodingKernel final : public Kernel {
 public:
  explicit DecodingKernel(const Target& target)
      : target_(target), bodies_(target), tile_(tile_queries(bodies_, target.capabilities)) {
    if (tile_ == 0) return;
    groups_ = bodies_.batches() * ceil_div(bodies_.queries(), tile_);
    for (const int parts : {1, 8, 32}) {
      for (const bool lean : {false, true}) {
        list({name_of(parts, lean), [=, this] { return build_split(target_, bodies_, tile_, parts, lean); },
              [this](ir::Evaluator& sizes) { return takes(sizes); }});
      }
    }
  }

  [[nodiscard]] std::vector<Bid> bids(ir::Evaluator& sizes) const override {
    if (!takes(sizes)) return {};
    const gpu::Tuning& tuning = target_.tuning;
    const int64_t groups = sizes.evaluate(groups_);
    const int64_t keys = sizes.evaluate(bodies_.attention().keys);
    const int64_t wanted = std::max<int64_t>(tuning.busy_threads() / 2 / kThreads, 32);
    if (keys <= tuning.keys_in_part || groups >= wanted) return with_parts(1);
    return with_parts(keys > 4 * tuning.keys_in_part && groups * 8 < wanted ? 32 : 8);
  }

 private:
  static std::string name_of(int parts, bool lean) { return cat("attention.decoding/", parts, lean ? "/lean" : ""); }

  [[nodiscard]] std::vector<Bid> with_parts(int parts) const {
    const int registers = target_.tuning.registers;
    const bool may_fit =
        registers >= gpu::kMostRegisters || vectors_of(bodies_.value_features()) * kRegistersForVector <= registers;
    return {only(name_of(parts, !may_fit)).front(), only(name_of(parts, true)).front()};
  }

  [[nodiscard]] bool takes(ir::Evaluator& sizes) const {
    return tile_ > 0 && sizes.evaluate(bodies_.queries()) <= kMostQueries;
  }

  Target target_;
  AttentionBodies bodies_;
  int64_t tile_;
  Size groups_;
};

}  // namespace

std::unique_ptr<Kernel> make_decoding_attention(const Target& target) {
  return kernel_for<DecodingKernel, ir::Attention>(target);
}

}  // namespace ortvk::kernels
