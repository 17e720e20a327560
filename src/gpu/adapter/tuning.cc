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
  const auto step_of = [&](double together) {
    return together == 0 ? 0 : std::max(together * work, latency + (together - 1) * tuning.interference * work);
  };
  // Only so many workgroups fit a unit at once. The last few have none beside them to hide their waits.
  const int registers = std::max((cost.registers + 7) / 8, 1) * 8;
  const int fitting = std::max(tuning.unit_registers / (std::max(cost.threads, 1) * registers), 1);
  const auto at_once = static_cast<double>(fitting);
  const double step = std::floor(in_turn / at_once) * step_of(at_once) + step_of(std::fmod(in_turn, at_once));
  const double merge = cost.merged_totals > 0 ? tuning.merge_us + cost.merged_totals * tuning.merge_us_per_total : 0;
  return static_cast<double>(cost.steps) * step + in_turn * (us.setup + cost.totals * us.total) + merge;
}

}  // namespace ortvk::gpu
