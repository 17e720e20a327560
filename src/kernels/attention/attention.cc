// Flash attention: a workgroup takes a tile of queries through all the keys, with an online softmax.
#include <algorithm>
#include <array>
#include <optional>

#include "ir/error.h"
#include "kernels/attention/bodies.h"
#include "kernels/families.h"

namespace ortvk::kernels {

using ir::Expr;
using ir::Size;

namespace {

constexpr int kPortableThreads = 128;
constexpr int kPortableLanes = 16;

struct Tiling {
  bool on_matrices = false;
  int threads = 0;
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t key_depth = 0;  ///< The features, with their padding.
  int64_t value_depth = 0;
  bool direct = false;  ///< Whether the scores stay in registers.

  [[nodiscard]] const char* tier() const { return direct ? "direct" : (on_matrices ? "staged" : "portable"); }
  [[nodiscard]] int64_t width() const { return on_matrices ? 8 : 4; }
  [[nodiscard]] int64_t score_width() const { return on_matrices ? 8 : 1; }
};

/// For few keys, for many keys, and for many queries too, as far as they fit.
std::vector<Tiling> direct_tilings(const gpu::Capabilities& device, int64_t features, int64_t value_features) {
  std::vector<Tiling> tilings;
  if (device.matrix_order == gpu::MatrixOrder::kUnknown || !device.matrix_attention) return tilings;
  // Many queries share a tile's keys in one team while their totals fit its registers, and else in more teams.
  const int large_threads = features + value_features <= 96 ? 128 : 256;
  for (const auto& [threads, queries, keys] : {std::array{128, 64, 32}, {128, 64, 64}, {large_threads, 128, 64}}) {
    if (!tilings.empty() && features + value_features > 256) break;
    const Tiling tiling{
        true, threads, queries, keys, ir::round_up(features, 16).offset(), ir::round_up(value_features, 16).offset(),
        true};
    const int64_t halves =
        std::max(keys * (tiling.key_depth + tiling.value_depth + 16), queries * (tiling.key_depth + 8));
    const int emulation_bytes = device.matrix_order == gpu::MatrixOrder::kEmulatedQuads ? threads * 32 : 0;
    if (device.allows_workgroup(threads, halves * 2 + emulation_bytes)) tilings.push_back(tiling);
  }
  return tilings;
}

std::optional<Tiling> matrix_tiling(const gpu::Capabilities& device, int64_t features, int64_t value_features) {
  constexpr int kSubgroups = 4;
  if (!device.matrix || !device.matrix_attention || device.subgroup_size % device.matrix->m != 0) return std::nullopt;
  const auto [m, n, k] = *device.matrix;
  Tiling tiling{true, kSubgroups * device.subgroup_size,  int64_t{kSubgroups} * m,
                0,    ir::round_up(features, k).offset(), ir::round_up(value_features, n).offset()};
  const int64_t fewest_keys = std::max({n, k, 8 * device.subgroup_size / m});
  for (tiling.keys = std::max<int64_t>(int64_t{4} * n, fewest_keys); tiling.keys >= fewest_keys; tiling.keys /= 2) {
    const int64_t operands = tiling.keys * (tiling.key_depth + tiling.value_depth + 16) * 2;
    const int64_t strips = tiling.queries * std::max((tiling.keys + 4) * 4, (tiling.keys + 8) * 2 + int64_t{n + 4} * 4);
    const int64_t bytes = std::max(operands + strips, tiling.queries * (tiling.key_depth + 8) * 2);
    if (device.allows_workgroup(tiling.threads, bytes)) return tiling;
  }
  return std::nullopt;
}

std::optional<Tiling> portable_tiling(const gpu::Capabilities& device, int64_t features, int64_t value_features) {
  for (const auto& [queries, keys] : {std::pair{32, 64}, {32, 32}, {16, 16}, {8, 16}}) {
    const Tiling tiling{false,
                        kPortableThreads,
                        queries,
                        keys,
                        ir::round_up(features, 4).offset(),
                        ir::round_up(value_features, 4).offset()};
    const int64_t floats =
        queries * (tiling.key_depth + keys) + keys * (std::max(tiling.key_depth, tiling.value_depth) + 4);
    if ((floats + kPortableThreads) * 4 <= device.shared_bytes) return tiling;
  }
  return std::nullopt;
}

class AttentionKernel final : public Kernel {
 public:
  explicit AttentionKernel(const Target& target) : target_(target), bodies_(target), batches_(bodies_.batches()) {
    const ir::Attention& attention = bodies_.attention();
    const int64_t value_features = bodies_.value_features();
    const gpu::Capabilities& device = target.capabilities;
    const auto add = [&](const Tiling& tiling) {
      return list({cat("attention.", tiling.tier(), "/", tiling.queries, "x", tiling.keys),
                   [=, this] { return build(tiling); }});
    };
    if (attention.half) {
      for (const Tiling& tiling : direct_tilings(device, attention.features, value_features)) {
        direct_.push_back(add(tiling));
        most_queries_ = tiling.queries;
      }
      if (const auto tiling = matrix_tiling(device, attention.features, value_features)) add(*tiling);
    }
    if (const auto tiling = portable_tiling(device, attention.features, value_features)) add(*tiling);
    if (candidates().empty()) fail("internal error: an attention is too wide for the device");
  }

  [[nodiscard]] std::vector<Bid> bids(ir::Evaluator& sizes) const override {
    if (direct_.empty() || sizes.evaluate(bodies_.attention().keys) <= target_.tuning.few_keys)
      return Kernel::bids(sizes);
    const int64_t query_tiles = ir::ceil_div(sizes.evaluate(bodies_.queries()), most_queries_).offset();
    const bool is_busy = sizes.evaluate(batches_) * query_tiles * 2 >= int64_t{3} * target_.tuning.compute_units;
    return {{direct_[std::min<size_t>(is_busy ? 2 : 1, direct_.size() - 1)]}};
  }

 private:
  [[nodiscard]] Variant build(const Tiling& tiling) const {
    ShaderBuilder shader(target_, cat("attention_", tiling.tier(), ".comp"), tiling.threads);
    if (tiling.on_matrices) {
      shader.use_matrices();
      shader.define("MATRICES_DOWN", tiling.queries * 2 / tiling.threads);
    } else {
      shader.use_subgroups();
      shader.define("LANES", kPortableLanes);
      shader.define("OWN_QUERIES", tiling.queries * kPortableLanes / kPortableThreads);
    }
    shader.define("TILE_KEYS", tiling.keys);
    shader.define("KEY_DEPTH", tiling.key_depth);
    shader.define("VALUE_DEPTH", tiling.value_depth);
    const ir::Attention& attention = bodies_.attention();
    shader.define("WHOLE_KEY_TILES", !attention.end_key.defined() && is_multiple(attention.keys, tiling.keys));
    const auto write_load = [&](const char* name, const Expr& operand, const Size& lines, int64_t features,
                                int64_t depth) {
      bodies_.write_load(shader, name, {operand, lines, features, depth, tiling.width(), tiling.on_matrices});
    };
    bodies_.write_place(shader, tiling.queries);
    write_load("query", attention.query, bodies_.queries(), attention.features, tiling.key_depth);
    write_load("key", attention.key, attention.keys, attention.features, tiling.key_depth);
    write_load("value", attention.value, attention.keys, bodies_.value_features(), tiling.value_depth);
    bodies_.write_score(shader, tiling.score_width());
    bodies_.write_store(shader, tiling.direct ? 4 : tiling.width());

    const Size groups = batches_ * ceil_div(bodies_.queries(), tiling.queries);
    return {{shader.finish(groups, bodies_.flops())}};
  }

  Target target_;
  AttentionBodies bodies_;
  Size batches_;
  std::vector<const Candidate*> direct_;
  int64_t most_queries_ = 1;  ///< In a tile of those.
};

}  // namespace

std::unique_ptr<Kernel> make_attention(const Target& target) {
  return kernel_for<AttentionKernel, ir::Attention>(target);
}

int64_t widest_attention(const gpu::Capabilities& capabilities, const gpu::Tuning& tuning) {
  int64_t features = tuning.attention_features;
  while (!portable_tiling(capabilities, features, features)) features -= 8;
  return features;
}

}  // namespace ortvk::kernels
