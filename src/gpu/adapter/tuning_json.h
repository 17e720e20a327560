// The figures that `ort-vulkan tune` reads and stores, as JSON.
#pragma once

#include <nlohmann/json.hpp>

#include "gpu/adapter/tuning.h"

namespace ortvk::gpu {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Cost, tier, workgroups, steps, threads, registers, prefetches, multiply_adds,
                                   shared_elements, direct_elements, totals, merged_totals)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TierRates, multiply_add, shared_element, direct_element, wait, prefetched_wait,
                                   exposed_share, serial_multiply_add, setup, total)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Tuning, compute_units, registers, unit_registers, tiers, interference, merge_us,
                                   merge_us_per_total)

}  // namespace ortvk::gpu
