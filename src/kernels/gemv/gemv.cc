// Products of a few rows, which are bound by how fast the weights stream in.
#include <algorithm>
#include <bit>

#include "ir/error.h"
#include "kernels/families.h"
#include "kernels/gemv/bodies.h"

namespace ortvk::kernels {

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
  explicit GemvKernel(const Target& target)
      : target_(target),
        bodies_(target),
        product_(bodies_.product()),
        is_routed_(product_.format && product_.format->routed),
        columns_(bodies_.columns()),
        chunks_(bodies_.chunks()) {
    const int most_lanes = std::min(kMostLanes, target_.capabilities.max_invocations);
    const int lanes = std::min(static_cast<int>(std::bit_ceil(static_cast<uint64_t>(chunks_))), most_lanes);
    const int even_lanes = evened(lanes);
    const int64_t own_columns = std::max<int64_t>(sums_in_team(even_lanes) / bodies_.weight_count(), 1);
    // Those after the first are for a device on which it spills.
    for (int64_t columns = own_columns; columns >= 1; columns /= 2) {
      single_.push_back(
          {list({cat("gemv/", even_lanes, "x", columns), [=, this] { return build(even_lanes, columns, 1); }})});
    }
    if (!bodies_.is_quantized() || !product_.has_one_sum() || is_routed_) return;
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
    const int64_t count = sizes.evaluate(bodies_.rows());
    if (!product_.has_one_sum() || is_routed_ || count <= target_.tuning.gemv_rows) return single_;
    const bool has_matrices = product_.half && target_.capabilities.matrix;
    return count <= target_.tuning.streamed_rows && !has_matrices ? several_ : std::vector<Bid>();
  }

 private:
  [[nodiscard]] Variant build(int lanes, int64_t own_columns, int own_rows) const {
    const int threads = std::max(lanes, kFewestThreads);
    ShaderBuilder shader(target_, own_rows == 1 ? "gemv.comp" : "gemv_rows.comp", threads);
    shader.use_subgroups();
    shader.define("LATE_OFFSETS", own_rows == 1 && has_narrow_scales());
    shader.define("LANES", lanes);
    // Steps of codes are long, and each further copy takes longer to fetch than its early loads save.
    const int64_t most_unrolled = bodies_.is_quantized() && own_rows == 1 ? 1 : kMostUnrolledSteps;
    shader.define("STEP_UNROLLING", chunks_ <= most_unrolled * lanes ? "UNROLLING" : "dont_unroll");
    shader.define("OWN_ROWS", own_rows);
    shader.define("OWN_COLUMNS", own_columns);
    shader.define("HAS_STATISTIC", product_.statistic.defined());
    bodies_.write_common(shader);
    bodies_.write_row(shader);
    const int64_t tile = threads / lanes * own_columns;
    return {{shader.finish(ceil_div(bodies_.rows(), own_rows) * ceil_div(Size(columns_), tile), bodies_.flops())}};
  }

  /// The fewest whole subgroups that take as few steps, so that the last step is nearly full.
  [[nodiscard]] int evened(int lanes) const {
    if (lanes <= kFewestThreads) return lanes;
    const Size in_step = ceil_div(Size(chunks_), ceil_div(Size(chunks_), lanes));
    return std::min(lanes,
                    static_cast<int>(round_up(in_step, std::max(target_.capabilities.subgroup_size, 32)).offset()));
  }

  /// More sums share the work on the row, but leave fewer threads to keep loads under way.
  [[nodiscard]] int64_t sums_in_team(int lanes) const {
    int64_t sums = bodies_.is_quantized() ? 16 : 8;
    const int64_t wanted_threads = target_.tuning.busy_threads() * 5 / 4;
    while (sums > 2 && columns_ * bodies_.weight_count() / sums * lanes < wanted_threads) sums /= 2;
    return sums;
  }

  /// Whether the model computes in 16 bits, so that a sum need not be good to all of float32's.
  [[nodiscard]] bool has_narrow_scales() const {
    if (!bodies_.is_quantized()) return false;
    const Expr& scale = product_.b.operand(2);
    return scale.op() == ir::Op::kLoad && bits(target_.graph[scale->id].type) == 16;
  }

  Target target_;
  GemvBodies bodies_;
  const ir::Product& product_;
  bool is_routed_;
  int64_t columns_;
  int64_t chunks_;
  std::vector<Bid> single_;  ///< That take a row at a time.
  std::vector<Bid> several_;
};

}  // namespace

std::unique_ptr<Kernel> make_gemv(const Target& target) {
  const auto* product = std::get_if<ir::Product>(&target.node().op);
  if (product == nullptr || !product->format) return nullptr;
  return std::make_unique<GemvKernel>(target);
}

}  // namespace ortvk::kernels
