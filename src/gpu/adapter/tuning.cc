#include "gpu/adapter/tuning.h"

#include <algorithm>
#include <cmath>

namespace ortvk::gpu {

double price(const Cost& cost, const Tuning& tuning) {
  const TierRates& us = tuning.tiers.at(static_cast<size_t>(cost.tier));
  const double work = cost.multiply_adds * us.multiply_add + cost.shared_elements * us.shared_element +
                      cost.direct_elements * us.direct_element;
  const double latency = (cost.prefetches ? us.prefetched_wait : us.wait) + us.exposed_share * work +
                         cost.multiply_adds / cost.threads * us.serial_multiply_add;
  const double in_turn = std::ceil(static_cast<double>(cost.workgroups) / tuning.compute_units);
  const double step = std::max(in_turn * work, latency + (in_turn - 1) * tuning.interference * work);
  const double merge = cost.merged_totals > 0 ? tuning.merge_us + cost.merged_totals * tuning.merge_us_per_total : 0;
  return static_cast<double>(cost.steps) * step + in_turn * (us.setup + cost.totals * us.total) + merge;
}

}  // namespace ortvk::gpu
