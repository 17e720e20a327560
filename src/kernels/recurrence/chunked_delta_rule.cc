// Linear attention over a prompt, in chunks on cooperative matrices. delta_chunks.glsl has the algebra.
#include <algorithm>
#include <string>

#include "ir/error.h"
#include "ir/rewrite.h"
#include "kernels/body.h"
#include "kernels/families.h"
#include "kernels/indexing.h"

namespace ortvk::kernels {

using ir::DType;
using ir::Expr;
using ir::Index;
using ir::Size;

namespace {

constexpr int kSubgroups = 4;
constexpr int64_t kChunk = 32;
constexpr int64_t kTileColumns = 16;
/// The features are padded to a multiple, and no matrix may be larger.
constexpr int64_t kMatrix = 16;
constexpr size_t kFeatureAxis = 5;

int64_t depth_of(const ir::DeltaRule& rule) { return ir::round_up(rule.features, kMatrix).offset(); }
int64_t lines_of(const ir::DeltaRule& rule) { return (1 + rule.queries) * kChunk; }

/// The more of what the two shaders declare.
int64_t shared_bytes(const ir::DeltaRule& rule) {
  const auto halves = [](int64_t lines, int64_t length) { return lines * (length + 8) * 2; };
  const auto floats = [](int64_t lines, int64_t length) { return lines * (length + 4) * 4; };
  const int64_t lines = lines_of(rule);
  const int64_t depth = depth_of(rule);
  const int64_t operand = std::max(halves(depth, kTileColumns), halves(kChunk, lines));
  const int64_t chunked =
      halves(kChunk, kTileColumns) + std::max(operand + floats(lines, kTileColumns), floats(depth, kTileColumns));
  return halves(lines, depth) + std::max(chunked, floats(lines + 3, kChunk));
}

class ChunkedKernel final : public Kernel {
 public:
  explicit ChunkedKernel(const Target& target)
      : target_(target),
        shape_(target.node().shape),
        rule_(std::get<ir::DeltaRule>(target.node().op)),
        heads_(shape_[0] * shape_[1]),
        chunks_(ceil_div(rule_.steps, kChunk)) {
    need("delta.staged");
    list({cat("delta.staged/", kChunk, "x", kTileColumns), [this] { return build(); },
          [this](ir::Evaluator& sizes) { return sizes.evaluate(rule_.steps) > 0; }});
  }

  [[nodiscard]] std::vector<Bid> bids(ir::Evaluator& sizes) const override {
    return sizes.evaluate(rule_.steps) < kChunk ? std::vector<Bid>() : Kernel::bids(sizes);
  }

  [[nodiscard]] bool yields_to_next() const override { return true; }

 private:
  [[nodiscard]] Variant build() const {
    const Size records = heads_ * chunks_;
    const int64_t lines = lines_of(rule_);
    const int64_t depth = depth_of(rule_);
    ShaderBuilder prepare = start("delta_prepare.comp", true);
    write_gates(prepare);

    const Size column_tiles = ceil_div(shape_[3], kTileColumns);
    ShaderBuilder chunked = start("delta_chunked.comp", false);
    chunked.define("TILE_COLUMNS", kTileColumns);
    chunked.define("COLUMN_TILES", column_tiles);
    write_loads(chunked);
    write_stores(chunked);
    return {{prepare.finish(records, records * (2 * lines * kChunk * depth), "prepare"),
             chunked.finish(heads_ * column_tiles,
                            records * shape_[3] * (2 * (lines * (depth + kChunk) + depth * kChunk)))},
            records * (kChunk * (2 * lines + 4))};
  }

  [[nodiscard]] ShaderBuilder start(const char* file, bool writes_workspace) const {
    ShaderBuilder shader(target_, file, kSubgroups * target_.capabilities.subgroup_size);
    shader.use_matrices();
    shader.define("WORKSPACE", shader.buffer(kWorkspace, writes_workspace));
    shader.define("CHUNK", kChunk);
    shader.define("CHUNKS", chunks_);
    shader.define("STEPS", rule_.steps);
    shader.define("QUERIES", rule_.queries);
    shader.define("FEATURES", rule_.features);
    shader.define("DEPTH", depth_of(rule_));
    shader.define("RETRIEVES", rule_.rate.defined());
    write_line(shader, "key", rule_.key);
    write_line(shader, "query", rule_.query);
    return shader;
  }

  [[nodiscard]] Index head_of(Body& body) const {
    return ir::unflatten(body.index("head", heads_), ir::Shape{shape_[0], shape_[1]});
  }

  void write_line(ShaderBuilder& shader, const char* name, const Expr& element) const {
    Body body(shader, name);
    const Index head = head_of(body);
    const Size step = body.index("step", chunks_ * kChunk);
    const Size first = body.index("vector", depth_of(rule_) / 8) * 8;
    const Size query = body.index("query", rule_.queries);
    std::vector<Expr> elements;
    for (int64_t lane = 0; lane < 8; ++lane) {
      elements.push_back(when(below(step, rule_.steps) & below(first + lane, rule_.features),
                              instantiate(element, Index{head[0], head[1], 0, 0, step, first + lane, query})));
    }
    body.assign_packed("operand", DType::kF16, std::move(elements));
    body.finish();
  }

  void write_gates(ShaderBuilder& shader) const {
    Body body(shader, "gates");
    const Index head = head_of(body);
    const Size step = body.index("step", chunks_ * kChunk);
    const Index axes{head[0], head[1], 0, 0, step, 0, 0};
    const Expr exists = below(step, rule_.steps);
    const Expr one = cast(1, DType::kF32);
    body.assign("gates.x", ir::branch(exists, instantiate(rule_.decay, axes), one));
    body.assign("gates.y", when(exists, rule_.rate.defined() ? instantiate(rule_.rate, axes) : one));
    body.finish();
  }

  /// A body that takes eight columns of one head.
  struct Columns {
    Body body;
    Index head;
    Size first;
  };

  [[nodiscard]] Columns start_columns(ShaderBuilder& shader, const char* name) const {
    Columns columns{Body(shader, name)};
    columns.head = head_of(columns.body);
    columns.first = columns.body.index("eighth", round_up(shape_[3], kTileColumns) / 8) * 8;
    return columns;
  }

  static std::string element_of_eight(int64_t lane) { return cat("eight[", lane / 4, "][", lane % 4, "]"); }

  void write_loads(ShaderBuilder& shader) const {
    auto [state, head, first] = start_columns(shader, "initial");
    const Size feature = state.index("feature", depth_of(rule_));
    for (int64_t lane = 0; lane < 8; ++lane) {
      state.assign(element_of_eight(lane),
                   when(below(feature, rule_.features) & below(first + lane, shape_[3]),
                        instantiate(rule_.initial, Index{head[0], head[1], 0, first + lane, 0, feature, 0})));
    }
    state.finish();

    Body value = start_columns(shader, "value").body;  // It has the same indices.
    const Size step = value.index("step", chunks_ * kChunk);
    std::vector<Expr> values;
    for (int64_t lane = 0; lane < 8; ++lane) {
      values.push_back(when(below(step, rule_.steps) & below(first + lane, shape_[3]),
                            instantiate(rule_.value, Index{head[0], head[1], 0, first + lane, step, 0, 0})));
    }
    value.assign_packed("operand", DType::kF16, std::move(values));
    value.finish();
  }

  void write_stores(ShaderBuilder& shader) const {
    const auto store = [&](Columns& columns, const Size& line) {
      for (int64_t lane = 0; lane < 8; ++lane) {
        const Index index{columns.head[0], columns.head[1], line, columns.first + lane};
        const Expr total = columns.body.variable(element_of_eight(lane), DType::kF32);
        columns.body.store(target_.value, ir::flatten(index, shape_), epilogue(target_, index, total),
                           below(index[3], shape_[3]));
      }
      columns.body.finish();
    };
    Columns state = start_columns(shader, "store_state");
    store(state, rule_.steps * rule_.queries + state.body.index("feature", rule_.features));
    Columns result = start_columns(shader, "store_result");
    const Size step = result.body.index("step", rule_.steps);
    store(result, step * rule_.queries + result.body.index("query", rule_.queries));
  }

  Target target_;
  const ir::Shape& shape_;
  const ir::DeltaRule& rule_;
  Size heads_;
  Size chunks_;
};

}  // namespace

std::unique_ptr<Kernel> make_chunked_delta_rule(const Target& target) {
  const auto* rule = std::get_if<ir::DeltaRule>(&target.node().op);
  const gpu::Capabilities& device = target.capabilities;
  if (rule == nullptr || !rule->half || rule->decay.dependence().on_axis(kFeatureAxis) || !device.matrix ||
      !device.matrix_attention || std::max({device.matrix->m, device.matrix->n, device.matrix->k}) > kMatrix ||
      !device.allows_workgroup(kSubgroups * device.subgroup_size, shared_bytes(*rule))) {
    return nullptr;
  }
  return std::make_unique<ChunkedKernel>(target);
}

}  // namespace ortvk::kernels
