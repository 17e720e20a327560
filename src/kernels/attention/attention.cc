#include <algorithm>
#include <limits>
#include <optional>

#include "ir/error.h"
#include "ir/rewrite.h"
#include "kernels/body.h"
#include "kernels/families.h"
#include "kernels/indexing.h"

namespace ortvk::kernels {

using ir::DType;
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
  explicit AttentionKernel(const Target& target)
      : target_(target),
        node_(target.node()),
        attention_(std::get<ir::Attention>(node_.op)),
        batch_shape_(node_.shape.begin(), node_.shape.end() - 2),
        queries_(node_.shape[batch_shape_.size()]),
        value_features_(node_.shape.back().offset()) {
    auto tiling = attention_.half ? matrix_tiling(target.traits, attention_.features, value_features_) : std::nullopt;
    if (!tiling) tiling = portable_tiling(target.traits, attention_.features, value_features_);
    if (!tiling) fail("internal error: an attention is too wide for the device");
    tiling_ = *tiling;
  }

  [[nodiscard]] Variant build(int /*choice*/) const override {
    ShaderBuilder shader(target_, tiling_.on_matrices ? "attention_khr.comp" : "attention_portable.comp",
                         tiling_.threads);
    if (tiling_.on_matrices) {
      shader.use_matrices();
    } else {
      shader.use_subgroups();
      shader.define("LANES", kPortableLanes);
      shader.define("OWN_QUERIES", tiling_.queries * kPortableLanes / kPortableThreads);
    }
    const Size query_tiles = ceil_div(queries_, tiling_.queries);
    shader.define("WIDTH", tiling_.width());
    shader.define("SCORE_WIDTH", tiling_.score_width());
    shader.define("TILE_QUERIES", tiling_.queries);
    shader.define("TILE_KEYS", tiling_.keys);
    shader.define("KEY_DEPTH", tiling_.key_depth);
    shader.define("VALUE_DEPTH", tiling_.value_depth);
    shader.define("VALUE_FEATURES", value_features_);
    shader.define("QUERIES", queries_);
    shader.define("KEYS", attention_.keys);
    shader.define("QUERY_TILES", query_tiles);
    shader.define("ZERO_NAN_ROWS", attention_.zero_nan_rows);
    write_load(shader, "query", attention_.query, queries_, tiling_.key_depth, attention_.features);
    write_load(shader, "key", attention_.key, attention_.keys, tiling_.key_depth, attention_.features);
    write_load(shader, "value", attention_.value, attention_.keys, tiling_.value_depth, value_features_);
    write_score(shader);
    write_store(shader);

    const Size batches = ir::product(batch_shape_);
    const Size flops = batches * queries_ * attention_.keys * (2 * (attention_.features + value_features_));
    const char* name = tiling_.on_matrices ? "attention.khr " : "attention.portable ";
    return {{shader.finish(cat(name, tiling_.queries, "x", tiling_.keys), batches * query_tiles, flops)}};
  }

 private:
  [[nodiscard]] ir::Index batch_of(Body& body) const {
    return ir::unflatten(body.index("batch", ir::product(batch_shape_)), batch_shape_);
  }

  /// An operand depends on one of the two line axes and one of the two feature axes, so both of each can be given.
  void write_load(ShaderBuilder& shader, const char* name, const Expr& operand, const Size& lines, int64_t depth,
                  int64_t features) const {
    Body body(shader, name);
    const ir::Index batch = batch_of(body);
    const Size line = body.index("line", lines);
    const Size first = body.index("vector", depth / tiling_.width()) * tiling_.width();
    std::vector<Expr> elements;
    for (int64_t lane = 0; lane < tiling_.width(); ++lane) {
      const Size feature = first + lane;
      const Expr element = instantiate(operand, ir::joined(batch, ir::Index{line, feature, line, feature}));
      elements.push_back(ir::when(below(feature, features), element));
      if (!tiling_.on_matrices) body.assign(cat("operand[", lane, "]"), elements.back());
    }
    if (tiling_.on_matrices) body.assign_halves("operand", std::move(elements));
    body.finish();
  }

  void write_score(ShaderBuilder& shader) const {
    Body body(shader, "score");
    const ir::Index batch = batch_of(body);
    const Size query = body.index("query", queries_);
    const Size first = body.index("chunk", ceil_div(attention_.keys, tiling_.score_width())) * tiling_.score_width();
    for (int64_t lane = 0; lane < tiling_.score_width(); ++lane) {
      const std::string name = cat("scores[", lane, "]");
      const Expr dot = body.variable(name, DType::kF32);
      const Expr score =
          instantiate(attention_.score, ir::joined(batch, ir::Index{query, 0, first + lane, 0}), {&dot, 1});
      body.assign(name,
                  ir::branch(below(first + lane, attention_.keys), score, -std::numeric_limits<double>::infinity()));
    }
    body.finish();
  }

  void write_store(ShaderBuilder& shader) const {
    Body body(shader, "store");
    const ir::Index batch = batch_of(body);
    const Size query = body.index("query", queries_);
    const Size first = body.index("chunk", ceil_div(Size(value_features_), tiling_.width())) * tiling_.width();
    for (int64_t lane = 0; lane < tiling_.width(); ++lane) {
      const ir::Index index = ir::joined(batch, ir::Index{query, first + lane});
      const Expr total = body.variable(cat("totals[", lane, "]"), DType::kF32);
      body.store(target_.value, ir::flatten(index, node_.shape), epilogue(target_, index, total),
                 below(first + lane, value_features_));
    }
    body.finish();
  }

  Target target_;
  const ir::Node& node_;
  const ir::Attention& attention_;
  ir::Shape batch_shape_;
  Size queries_;
  int64_t value_features_;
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
