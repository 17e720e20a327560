#include "kernels/kernel.h"

#include <algorithm>
#include <cmath>

#include "ir/error.h"

namespace ortvk::kernels {

std::vector<uint32_t> Dispatch::scalars(ir::Evaluator& sizes, int64_t pass) const {
  std::vector<uint32_t> words;
  for (const ir::Expr& parameter : wide) {
    const auto value = static_cast<uint64_t>(sizes.evaluate(parameter).integer);
    words.insert(words.end(), {static_cast<uint32_t>(value), static_cast<uint32_t>(value >> 32U)});
  }
  for (const ir::Expr& parameter : narrow) {
    ir::Scalar value = sizes.evaluate(parameter);
    if (parameter.type() == ir::DType::kF32) value = bitcast(value, ir::DType::kF32, ir::DType::kU32);
    if (parameter.type() == ir::DType::kI64 && value.integer != static_cast<int32_t>(value.integer)) {
      fail("the size or offset ", value.integer, " is beyond the limit of ", ir::kMaxElements);
    }
    words.push_back(static_cast<uint32_t>(value.integer));
  }
  if (!repeats.is(1)) words.push_back(static_cast<uint32_t>(pass));
  return words;
}

std::vector<Bid> Kernel::only(std::string_view name) const {
  const auto found = std::ranges::find(candidates_, name, &Candidate::name);
  if (found == candidates_.end()) fail("internal error: there is no candidate ", name);
  return {{&*found}};
}

double price(const Cost& cost, const gpu::Tuning& tuning) {
  const gpu::TierRates& us = tuning.tiers.at(static_cast<size_t>(cost.tier));
  const double work = cost.multiply_adds * us.multiply_add + cost.shared_elements * us.shared_element +
                      cost.direct_elements * us.direct_element;
  const double latency = (cost.prefetches ? us.prefetched_wait : us.wait) + us.exposed_share * work +
                         cost.multiply_adds / cost.threads * us.serial_multiply_add;
  const double in_turn = std::ceil(static_cast<double>(cost.workgroups) / tuning.compute_units);
  const double step = std::max(in_turn * work, latency + (in_turn - 1) * tuning.interference * work);
  const double merge = cost.merged_totals > 0 ? tuning.merge_us + cost.merged_totals * tuning.merge_us_per_total : 0;
  return static_cast<double>(cost.steps) * step + in_turn * (us.setup + cost.totals * us.total) + merge;
}

}  // namespace ortvk::kernels
