// Products of a few rows, which are bound by how fast the weights stream in.
#include <algorithm>
#include <bit>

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

constexpr int kFewestThreads = 64;
constexpr int kMostLanes = 128;
constexpr int64_t kMostUnrolledSteps = 4;
// Of gemv_rows.comp.
constexpr int kOwnRows = 8;
constexpr int kRegistersForColumn = 32;
constexpr int kRegistersForRow = 48;

class GemvKernel final : public Kernel {
 public:
  GemvKernel(const Target& target, const ir::Product& product, const ir::Format& format)
      : target_(target),
        node_(target.node()),
        product_(product),
        format_(format),
        row_shape_(node_.shape.begin(), node_.shape.end() - 1),
        columns_(node_.shape.back().offset()),
        weights_{product.b},
        chunks_(ceil_div(product.extents[0], format.width).offset()) {
    if (product.gate.defined()) weights_.push_back(product.gate);
    const int most_lanes = std::min(kMostLanes, target_.capabilities.max_invocations);
    const int lanes = std::min(static_cast<int>(std::bit_ceil(static_cast<uint64_t>(chunks_))), most_lanes);
    const int64_t own_columns = std::max<int64_t>(sums_in_team(lanes) / std::ssize(weights_), 1);
    // Those after the first are for a device on which it spills.
    for (int64_t columns = own_columns; columns >= 1; columns /= 2) {
      single_.push_back({list({cat("gemv/", lanes, "x", columns), [=, this] { return build(lanes, columns, 1); }})});
    }
    if (!is_quantized() || !product.has_one_sum() || format.routed) return;
    for (const int64_t columns : {4, 2, 1}) {
      if (columns * kRegistersForColumn + kRegistersForRow > target.tuning.registers && columns > 1) continue;
      // Fewer lanes have less to add up at the end.
      int fewer = std::min(lanes, 32);
      while (fewer < lanes && columns_ / columns * fewer < target.tuning.busy_threads() / 2) fewer *= 2;
      several_.push_back(
          {list({cat("gemv.rows/", fewer, "x", columns), [=, this] { return build(fewer, columns, kOwnRows); }})});
    }
  }

  [[nodiscard]] std::vector<Bid> bids(ir::Evaluator& sizes) const override {
    const int64_t count = sizes.evaluate(rows());
    if (!product_.has_one_sum() || format_.routed || count <= target_.tuning.gemv_rows) return single_;
    const bool has_matrices = product_.half && target_.capabilities.matrix;
    return count <= target_.tuning.streamed_rows && !has_matrices ? several_ : std::vector<Bid>();
  }

 private:
  [[nodiscard]] bool is_quantized() const { return is_integer(format_.type); }
  [[nodiscard]] Expr codes_of(const Expr& weight) const { return is_quantized() ? weight.operand(0) : weight; }
  [[nodiscard]] Size rows() const { return ir::product(row_shape_); }

  [[nodiscard]] Variant build(int lanes, int64_t own_columns, int own_rows) const {
    const int threads = std::max(lanes, kFewestThreads);
    ShaderBuilder shader(target_, own_rows == 1 ? "gemv.comp" : "gemv_rows.comp", threads);
    shader.use_subgroups();
    std::string codes;
    for (const Expr& weight : weights_) {
      codes += cat(codes.empty() ? "" : ", ", shader.buffer(codes_of(weight)->id, false));
    }
    shader.define("CODES", codes);
    shader.define("CODE_BITS", bits(format_.type));
    shader.define("SIGNED_CODES", is_signed_integer(format_.type));
    shader.define("LATE_OFFSETS", own_rows == 1 && has_narrow_scales());
    shader.define("PITCH", format_.pitch / format_.width);
    shader.define("WEIGHTS", weights_.size());
    shader.define("WIDTH", format_.width);
    shader.define("CHUNKS", chunks_);
    shader.define("LANES", lanes);
    shader.define("STEP_UNROLLING", chunks_ <= kMostUnrolledSteps * lanes ? "UNROLLING" : "dont_unroll");
    shader.define("OWN_ROWS", own_rows);
    shader.define("OWN_COLUMNS", own_columns);
    shader.define("HAS_STATISTIC", product_.statistic.defined());
    shader.define("ROWS", rows());
    shader.define("COLUMNS", columns_);
    write_starts(shader);
    write_row(shader);
    write_blocks(shader);
    write_store(shader);
    const int64_t tile = threads / lanes * own_columns;
    const Size flops = ir::product(node_.shape) * product_.extents[0] * (2 * weights_.size());
    return {{shader.finish(ceil_div(rows(), own_rows) * ceil_div(Size(columns_), tile), flops)}};
  }

  /// More sums share the work on the row, but leave fewer threads to keep loads under way.
  [[nodiscard]] int64_t sums_in_team(int lanes) const {
    int64_t sums = is_quantized() ? 16 : 8;
    const int64_t wanted_threads = target_.tuning.busy_threads() * 5 / 4;
    while (sums > 2 && columns_ * std::ssize(weights_) / sums * lanes < wanted_threads) sums /= 2;
    return sums;
  }

  /// Whether the model computes in 16 bits, so that a sum need not be good to all of float32's.
  [[nodiscard]] bool has_narrow_scales() const {
    if (!is_quantized()) return false;
    const Expr& scale = product_.b.operand(2);
    return scale.op() == ir::Op::kLoad && bits(target_.graph[scale->id].type) == 16;
  }

  [[nodiscard]] ir::Index row_of(Body& body) const { return ir::unflatten(body.index("row", rows()), row_shape_); }

  void write_starts(ShaderBuilder& shader) const {
    Body body(shader, "starts");
    const ir::Index axes = ir::joined(row_of(body), ir::Index(2));
    for (size_t i = 0; i < weights_.size() && format_.routed; ++i) {
      const Size start = target_.graph.position(instantiate(codes_of(weights_[i]), axes));
      body.assign(cat("starts[", i, "]"), cast(value_of(start / format_.width), DType::kI32));
    }
    body.finish();
  }

  void write_row(ShaderBuilder& shader) const {
    Body body(shader, "row");
    const ir::Index row = row_of(body);
    const Size first = body.index("chunk", chunks_) * format_.width;
    Expr statistic = body.variable("statistic", DType::kF32);
    for (int64_t lane = 0; lane < format_.width; ++lane) {
      const ir::Index axes = ir::joined(row, ir::Index{0, first + lane});
      const Expr inside = below(first + lane, product_.extents[0]);
      body.assign(cat("a[", lane, "]"), ir::when(inside, instantiate(product_.a, axes)));
      if (product_.statistic.defined()) statistic = statistic + ir::when(inside, instantiate(product_.statistic, axes));
    }
    body.assign("statistic", statistic);
    body.finish();
  }

  void write_blocks(ShaderBuilder& shader) const {
    Body body(shader, "blocks");
    const Size column = body.index("column", columns_);
    const ir::Index axes = ir::joined(format_.routed ? row_of(body) : ir::Index(row_shape_.size()),
                                      ir::Index{column, body.index("chunk", chunks_) * format_.width});
    for (size_t i = 0; i < weights_.size() && is_quantized(); ++i) {
      body.assign(cat("blocks[", i, "].x"), instantiate(weights_[i].operand(2), axes));
      body.assign(cat("blocks[", i, "].y"), instantiate(weights_[i].operand(1), axes));
    }
    body.finish();
  }

  void write_store(ShaderBuilder& shader) const {
    Body body(shader, "store");
    ir::Index index = row_of(body);
    index.push_back(body.index("column", columns_));
    std::vector<Expr> totals;
    for (size_t i = 0; i <= weights_.size(); ++i) totals.push_back(body.variable(cat("totals[", i, "]"), DType::kF32));
    body.store(target_.value, ir::flatten(index, node_.shape), instantiate(node_.result, index, totals));
    body.finish();
  }

  Target target_;
  const ir::Node& node_;
  const ir::Product& product_;
  ir::Format format_;
  ir::Shape row_shape_;
  int64_t columns_;
  std::vector<Expr> weights_;
  int64_t chunks_;
  std::vector<Bid> single_;  ///< That take a row at a time.
  std::vector<Bid> several_;
};

}  // namespace

std::unique_ptr<Kernel> make_gemv(const Target& target) {
  const auto* product = std::get_if<ir::Product>(&target.node().op);
  if (product == nullptr || !product->format) return nullptr;
  return std::make_unique<GemvKernel>(target, *product, *product->format);
}

}  // namespace ortvk::kernels
