// Products of a few more rows with weights of 4 bits, which stream straight into cooperative matrices.
#include <algorithm>

#include "ir/codes.h"
#include "ir/error.h"
#include "kernels/families.h"
#include "kernels/gemv/bodies.h"

namespace ortvk::kernels {
namespace {

constexpr int kTeamThreads = 32;
constexpr int64_t kTeams = 8;
constexpr int64_t kMatrixColumns = 16;
constexpr int64_t kChunksInStep = 4;
/// Matrices of weights whose loads a team has under way at once.
constexpr int64_t kMatricesAtOnce = 8;

class DirectGemvKernel final : public Kernel {
 public:
  explicit DirectGemvKernel(const Target& target)
      : target_(target), bodies_(target), steps_(ir::ceil_div(bodies_.chunks(), kChunksInStep).offset()) {
    need("gemm.direct");  // Its check covers the matrices and their order.
    // Few columns of a long sum leave the device short of threads.
    const int64_t all_threads = bodies_.columns() / kMatrixColumns * kTeams * kTeamThreads;
    const bool is_deep = all_threads <= target.tuning.busy_threads() && steps_ >= 2 * kTeams * kMatricesAtOnce;
    teams_ =
        std::min({kTeams * (is_deep ? 2 : 1), steps_, int64_t{target.capabilities.max_invocations / kTeamThreads}});
    // More columns share the rows' loads, but leave fewer workgroups.
    int64_t columns = kMatrixColumns * 4 / bodies_.weight_count();
    const auto is_too_wide = [&] {
      return bodies_.columns() * 10 < columns * target.tuning.compute_units * 9 || !fits(columns);
    };
    while (columns > kMatrixColumns && is_too_wide()) columns /= 2;
    if (!fits(columns)) return;
    for (const int64_t rows : {8, 16}) {
      const int64_t own = rows == 8 && !is_deep ? kMatrixColumns : columns;
      list({cat("gemv.direct/", rows, "x", own), [=, this] { return build(rows, own); }});
    }
  }

  [[nodiscard]] std::vector<Bid> bids(ir::Evaluator& sizes) const override {
    const int64_t rows = sizes.evaluate(bodies_.rows());
    const bool is_few = rows > target_.tuning.gemv_rows / 2 && rows <= 2 * target_.tuning.streamed_rows;
    if (!is_few) return {};
    return {{rows <= 8 ? &candidates().front() : &candidates().back()}};
  }

 private:
  [[nodiscard]] bool fits(int64_t columns) const {
    const int threads = static_cast<int>(teams_) * kTeamThreads;
    const int emulation_bytes =
        target_.capabilities.matrix_order == gpu::MatrixOrder::kEmulatedQuads ? threads * 32 : 0;
    const int64_t shares = teams_ * bodies_.weight_count() * 16 * (columns + 2);
    return target_.capabilities.allows_workgroup(threads, (shares + 4) * 4 + emulation_bytes);
  }

  [[nodiscard]] Variant build(int64_t rows, int64_t columns) const {
    const int64_t own_steps = ir::ceil_div(steps_, teams_).offset();
    const int64_t most = std::max<int64_t>(kMatricesAtOnce * kMatrixColumns / (columns * bodies_.weight_count()), 1);
    const int64_t at_once = ir::ceil_div(own_steps, ir::ceil_div(own_steps, most)).offset();
    ShaderBuilder shader(target_, "gemv_direct.comp", static_cast<int>(teams_) * kTeamThreads);
    shader.use_matrices();
    shader.define("OWN_ROWS", rows);
    shader.define("OWN_COLUMNS", columns);
    shader.define("STEPS_AT_ONCE", at_once);
    bodies_.write_common(shader);
    bodies_.write_halves(shader, ir::round_up(bodies_.chunks(), at_once * teams_ * kChunksInStep).offset());
    const ir::Size groups = ceil_div(bodies_.rows(), rows) * ir::ceil_div(bodies_.columns(), columns);
    return {{shader.finish(groups, bodies_.flops())}};
  }

  Target target_;
  GemvBodies bodies_;
  int64_t steps_;
  int64_t teams_ = 1;
};

}  // namespace

std::unique_ptr<Kernel> make_direct_gemv(const Target& target) {
  const auto* product = std::get_if<ir::Product>(&target.node().op);
  if (product == nullptr || target.capabilities.matrix_order == gpu::MatrixOrder::kUnknown ||
      product->statistic.defined() || !streams_into_matrices(target.graph, *product)) {
    return nullptr;
  }
  auto kernel = std::make_unique<DirectGemvKernel>(target);
  return kernel->candidates().empty() ? nullptr : std::move(kernel);
}

}  // namespace ortvk::kernels
