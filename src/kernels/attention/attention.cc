#include <algorithm>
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

  [[nodiscard]] int64_t width() const { return on_matrices ? 8 : 4; }
  [[nodiscard]] int64_t score_width() const { return on_matrices ? 8 : 1; }
};

int64_t padded(int64_t extent, int64_t multiple) { return round_up(Size(extent), multiple).offset(); }

std::optional<Tiling> matrix_tiling(const gpu::Traits& traits, int64_t features, int64_t value_features) {
  constexpr int kSubgroups = 4;
  if (!traits.matrix || !traits.matrix_attention || traits.subgroup_size % traits.matrix->m != 0) return std::nullopt;
  const auto [m, n, k] = *traits.matrix;
  Tiling tiling{true,
                kSubgroups * traits.subgroup_size,
                int64_t{kSubgroups} * m,
                0,
                padded(features, k),
                padded(value_features, n)};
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
    const Tiling tiling{false, kPortableThreads, queries, keys, padded(features, 4), padded(value_features, 4)};
    const int64_t floats =
        queries * (tiling.key_depth + keys) + keys * (std::max(tiling.key_depth, tiling.value_depth) + 4);
    if ((floats + kPortableThreads) * 4 <= traits.shared_bytes) return tiling;
  }
  return std::nullopt;
}

class AttentionKernel final : public Kernel {
 public:
  explicit AttentionKernel(const Target& target) : target_(target), bodies_(target) {
    const ir::Attention& attention = bodies_.attention();
    const int64_t value_features = bodies_.value_features();
    auto tiling = attention.half ? matrix_tiling(target.traits, attention.features, value_features) : std::nullopt;
    if (!tiling) tiling = portable_tiling(target.traits, attention.features, value_features);
    if (!tiling) fail("internal error: an attention is too wide for the device");
    tiling_ = *tiling;
  }

  [[nodiscard]] int choose(ir::Evaluator& sizes) const override { return choose_key_parts(target_, sizes); }

  [[nodiscard]] Variant build(int key_parts) const override {
    if (key_parts > 0) return build_split_attention(target_, key_parts);
    ShaderBuilder shader(target_, tiling_.on_matrices ? "attention_khr.comp" : "attention_portable.comp",
                         tiling_.threads);
    if (tiling_.on_matrices) {
      shader.use_matrices();
    } else {
      shader.use_subgroups();
      shader.define("LANES", kPortableLanes);
      shader.define("OWN_QUERIES", tiling_.queries * kPortableLanes / kPortableThreads);
    }
    shader.define("TILE_KEYS", tiling_.keys);
    shader.define("KEY_DEPTH", tiling_.key_depth);
    shader.define("VALUE_DEPTH", tiling_.value_depth);
    const ir::Attention& attention = bodies_.attention();
    const auto write_load = [&](const char* name, const Expr& operand, const Size& lines, int64_t features,
                                int64_t depth) {
      bodies_.write_load(shader, name, {operand, lines, features, depth, tiling_.width(), tiling_.on_matrices});
    };
    bodies_.write_place(shader, tiling_.queries);
    write_load("query", attention.query, bodies_.queries(), attention.features, tiling_.key_depth);
    write_load("key", attention.key, attention.keys, attention.features, tiling_.key_depth);
    write_load("value", attention.value, attention.keys, bodies_.value_features(), tiling_.value_depth);
    bodies_.write_score(shader, tiling_.score_width());
    bodies_.write_store(shader, tiling_.width());

    const Size groups = bodies_.batches() * ceil_div(bodies_.queries(), tiling_.queries);
    const char* name = tiling_.on_matrices ? "attention.khr " : "attention.portable ";
    return {{shader.finish(cat(name, tiling_.queries, "x", tiling_.keys), groups, bodies_.flops())}};
  }

 private:
  Target target_;
  AttentionBodies bodies_;
  Tiling tiling_;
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
