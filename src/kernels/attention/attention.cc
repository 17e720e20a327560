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
/// So few steps are not worth a longer shader.
constexpr int64_t kFewKeys = 256;

struct Tiling {
  bool on_matrices = false;
  int threads = 0;
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t key_depth = 0;  ///< The features, with their padding.
  int64_t value_depth = 0;
  bool direct = false;  ///< Whether the scores stay in registers.

  [[nodiscard]] int64_t width() const { return on_matrices ? 8 : 4; }
  [[nodiscard]] int64_t score_width() const { return on_matrices ? 8 : 1; }
};

/// For few keys, for many keys, and for many queries too, as far as they fit.
std::vector<Tiling> direct_tilings(const gpu::Traits& traits, int64_t features, int64_t value_features) {
  std::vector<Tiling> tilings;
  if (traits.matrix_order == gpu::MatrixOrder::kUnknown || !traits.matrix_attention) return tilings;
  // Many queries share a tile's keys in one team while their totals fit its registers, and else in more teams.
  const int large_threads = features + value_features <= 96 ? 128 : 256;
  for (const auto& [threads, queries, keys] : {std::array{128, 64, 32}, {128, 64, 64}, {large_threads, 128, 64}}) {
    if (!tilings.empty() && features + value_features > 256) break;
    const Tiling tiling{
        true, threads, queries, keys, ir::round_up(features, 16).offset(), ir::round_up(value_features, 16).offset(),
        true};
    const int64_t halves =
        std::max(keys * (tiling.key_depth + tiling.value_depth + 16), queries * (tiling.key_depth + 8));
    const int emulation_bytes = traits.matrix_order == gpu::MatrixOrder::kEmulatedQuads ? threads * 32 : 0;
    if (halves * 2 + emulation_bytes <= traits.shared_bytes && threads <= traits.max_invocations)
      tilings.push_back(tiling);
  }
  return tilings;
}

std::optional<Tiling> matrix_tiling(const gpu::Traits& traits, int64_t features, int64_t value_features) {
  constexpr int kSubgroups = 4;
  if (!traits.matrix || !traits.matrix_attention || traits.subgroup_size % traits.matrix->m != 0) return std::nullopt;
  const auto [m, n, k] = *traits.matrix;
  Tiling tiling{true, kSubgroups * traits.subgroup_size,  int64_t{kSubgroups} * m,
                0,    ir::round_up(features, k).offset(), ir::round_up(value_features, n).offset()};
  const int64_t fewest_keys = std::max({n, k, 8 * traits.subgroup_size / m});
  for (tiling.keys = std::max<int64_t>(int64_t{4} * n, fewest_keys); tiling.keys >= fewest_keys; tiling.keys /= 2) {
    const int64_t operands = tiling.keys * (tiling.key_depth + tiling.value_depth + 16) * 2;
    const int64_t strips = tiling.queries * std::max((tiling.keys + 4) * 4, (tiling.keys + 8) * 2 + int64_t{n + 4} * 4);
    const int64_t bytes = std::max(operands + strips, tiling.queries * (tiling.key_depth + 8) * 2);
    if (bytes <= traits.shared_bytes && tiling.threads <= traits.max_invocations) return tiling;
  }
  return std::nullopt;
}

std::optional<Tiling> portable_tiling(const gpu::Traits& traits, int64_t features, int64_t value_features) {
  for (const auto& [queries, keys] : {std::pair{32, 64}, {32, 32}, {16, 16}, {8, 16}}) {
    const Tiling tiling{false,
                        kPortableThreads,
                        queries,
                        keys,
                        ir::round_up(features, 4).offset(),
                        ir::round_up(value_features, 4).offset()};
    const int64_t floats =
        queries * (tiling.key_depth + keys) + keys * (std::max(tiling.key_depth, tiling.value_depth) + 4);
    if ((floats + kPortableThreads) * 4 <= traits.shared_bytes) return tiling;
  }
  return std::nullopt;
}

class AttentionKernel final : public Kernel {
 public:
  explicit AttentionKernel(const Target& target) : target_(target), bodies_(target), batches_(bodies_.batches()) {
    const ir::Attention& attention = bodies_.attention();
    const int64_t value_features = bodies_.value_features();
    if (attention.half) tilings_ = direct_tilings(target.traits, attention.features, value_features);
    if (!tilings_.empty()) return;
    auto tiling = attention.half ? matrix_tiling(target.traits, attention.features, value_features) : std::nullopt;
    if (!tiling) tiling = portable_tiling(target.traits, attention.features, value_features);
    if (!tiling) fail("internal error: an attention is too wide for the device");
    tilings_.push_back(*tiling);
  }

  /// The number of parts that share the keys, or else a tiling's number, negated.
  [[nodiscard]] int choose(ir::Evaluator& sizes) const override {
    if (const int key_parts = choose_key_parts(target_, sizes)) return key_parts;
    const int count = static_cast<int>(tilings_.size());
    if (const auto variant = target_.traits.variant) return -(*variant % count);
    if (sizes.evaluate(bodies_.attention().keys) <= kFewKeys) return 0;
    const int64_t query_tiles = ir::ceil_div(sizes.evaluate(bodies_.queries()), tilings_.back().queries).offset();
    const int64_t large_tiles = sizes.evaluate(batches_) * query_tiles;
    return -std::min(large_tiles * 2 >= int64_t{3} * target_.traits.compute_units ? 2 : 1, count - 1);
  }

  [[nodiscard]] Variant build(int choice) const override {
    if (choice > 0) return build_split_attention(target_, choice);
    const Tiling& tiling = tilings_.at(static_cast<size_t>(-choice));
    const char* tier = tiling.direct ? "direct" : (tiling.on_matrices ? "khr" : "portable");
    ShaderBuilder shader(target_, cat("attention_", tier, ".comp"), tiling.threads);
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
    const char* name = tiling.on_matrices ? "attention.khr " : "attention.portable ";
    return {{shader.finish(cat(name, tiling.queries, "x", tiling.keys, tiling.direct ? " direct" : ""), groups,
                           bodies_.flops())}};
  }

 private:
  Target target_;
  AttentionBodies bodies_;
  Size batches_;
  std::vector<Tiling> tilings_;
};

}  // namespace

std::unique_ptr<Kernel> make_attention(const Target& target) { return std::make_unique<AttentionKernel>(target); }

int64_t widest_attention(const gpu::Traits& traits) {
  // Beyond this the totals no longer fit a thread's registers.
  int64_t features = 256;
  while (!portable_tiling(traits, features, features)) features -= 8;
  return features;
}

}  // namespace ortvk::kernels
