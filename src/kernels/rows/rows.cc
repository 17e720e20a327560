#include <algorithm>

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

/// The largest part of the first stage's term that the result needs too, or else zero.
Expr shared_element(const ir::Rows& rows, const Expr& result) {
  ir::HashSet in_result;
  ir::visit(result, [&](const Expr& part) { in_result.insert(part.hash()); });
  Expr shared = cast(0, DType::kF32);
  ir::visit(rows.stages.front().term, [&](const Expr& part) {
    if (part.type() == DType::kF32 && part.dependence().memory && in_result.contains(part.hash())) shared = part;
  });
  return shared;
}

class RowsKernel final : public Kernel {
 public:
  explicit RowsKernel(const Target& target)
      : target_(target),
        node_(target.node()),
        rows_(std::get<ir::Rows>(node_.op)),
        element_(shared_element(rows_, node_.result)) {
    const auto row_shape = std::span(node_.shape).subspan(rows_.row_rank);
    const size_t inner = innermost(row_shape);
    width_ = inner < row_shape.size() ? width_dividing(row_shape[inner], natural_width(target)) : 1;
    count_ = ir::product(std::span(node_.shape).first(rows_.row_rank));
    chunks_ = ir::product(row_shape) / width_;
    for (const int lanes : {1, 8, 32, 128, 512}) {
      if (lanes <= target.capabilities.max_invocations && (lanes > 8 || is_short())) {
        const Candidate* candidate = list({name_of(lanes), [=, this] { return build(lanes); }});
        const auto serves = [&](int64_t count) { return lanes == lanes_for(chunks_.offset(), count); };
        if (chunks_.is_constant() && !count_.is_constant() && (serves(1) || serves(ir::kMaxElements))) {
          expect(candidate);
        }
      }
    }
  }

  [[nodiscard]] std::vector<Bid> bids(ir::Evaluator& sizes) const override {
    return all_from(name_of(lanes_for(sizes.evaluate(chunks_), sizes.evaluate(count_))));
  }

 private:
  static std::string name_of(int lanes) { return "rows/" + std::to_string(lanes); }

  [[nodiscard]] bool is_short() const { return chunks_.is_constant() && chunks_.offset() <= 16; }

  [[nodiscard]] int lanes_for(int64_t chunks, int64_t count) const {
    const gpu::Tuning& tuning = target_.tuning;
    if (is_short()) return chunks <= 2 ? 1 : 8;
    // Few rows are quicker with a load for each thread.
    const bool few_rows = chunks > 32 && count * 128 <= tuning.busy_threads();
    if (chunks * width_ <= 32 * tuning.row_registers && !few_rows) return 32;
    return chunks * width_ <= 128 * tuning.row_registers || target_.capabilities.max_invocations < 512 ? 128 : 512;
  }

  [[nodiscard]] Variant build(int lanes) const {
    const int threads = std::max(lanes, 128);
    const Size rounds = ceil_div(chunks_, lanes);
    ShaderBuilder shader(target_, "rows.comp", threads);
    shader.use_subgroups();
    unsigned reductions = 0;  // Two bits a stage.
    for (size_t i = 0; i < rows_.stages.size(); ++i)
      reductions |= static_cast<unsigned>(rows_.stages[i].reduction) << 2 * i;
    shader.define("WHOLE_GROUPS", is_multiple(count_, threads / lanes));
    shader.define("REDUCTIONS", reductions);
    shader.define("STAGES", rows_.stages.size());
    shader.define("TOTAL", "float");
    shader.define("LANES", lanes);
    shader.define("LANE_STRIDE", 1);
    shader.define("WIDTH", width_);
    shader.define("ROWS", count_);
    shader.define("CHUNKS", chunks_);
    shader.define("KEPT_CHUNKS",
                  rounds.is_constant() && rounds.offset() * width_ <= target_.tuning.row_registers ? rounds : 0);

    write(shader, "load", [&](Body& body, const Lane& lane) {
      body.assign(cat("elements[", lane.number, "]"), instantiate(element_, lane.index));
    });
    write(shader, "terms", [&](Body& body, const Lane& lane) {
      for (size_t i = 0; i < rows_.stages.size(); ++i) {
        body.assign(cat("terms[", i, "][", lane.number, "]"), at(body, lane, rows_.stages[i].term));
      }
    });
    write(shader, "store", [&](Body& body, const Lane& lane) {
      body.store_only_if("inside");
      body.store(target_.value, ir::flatten(lane.index, node_.shape), at(body, lane, node_.result));
    });
    const Size flops = ir::product(node_.shape) * (2 * rows_.stages.size() + 2);
    return {{shader.finish(ceil_div(count_, threads / lanes), flops)}};
  }

  /// One element of a chunk.
  struct Lane {
    int64_t number;
    ir::Index index;
    std::vector<Expr> totals;
  };

  void write(ShaderBuilder& shader, const char* name, const std::function<void(Body&, const Lane&)>& fill) const {
    Body body(shader, name);
    const ir::Index row = ir::unflatten(body.index("row", count_), std::span(node_.shape).first(rows_.row_rank));
    const Size first = body.index("chunk", chunks_) * width_;
    std::vector<Expr> totals;
    for (size_t i = 0; i < rows_.stages.size(); ++i)
      totals.push_back(body.variable(cat("totals[", i, "]"), DType::kF32));
    for (int64_t lane = 0; lane < width_; ++lane) {
      fill(body, {lane, ir::joined(row, ir::unflatten(first + lane, std::span(node_.shape).subspan(rows_.row_rank))),
                  totals});
    }
    body.finish();
  }

  [[nodiscard]] Expr at(Body& body, const Lane& lane, const Expr& expr) const {
    const Expr kept = body.variable(cat("elements[", lane.number, "]"), DType::kF32);
    return instantiate(element_.is(0) ? expr : ir::replace(expr, element_, kept), lane.index, lane.totals);
  }

  Target target_;
  const ir::Node& node_;
  const ir::Rows& rows_;
  Expr element_;
  int64_t width_ = 1;
  Size count_;
  Size chunks_;
};

}  // namespace

std::unique_ptr<Kernel> make_rows(const Target& target) { return kernel_for<RowsKernel, ir::Rows>(target); }

}  // namespace ortvk::kernels
