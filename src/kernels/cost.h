// A candidate's work, in terms that any device can price.
#pragma once

#include <cstdint>

#include "gpu/adapter/tuning.h"

namespace ortvk::kernels {

/// Of workgroups that each loop over the steps of a tile.
struct Cost {
  gpu::Tier tier = gpu::Tier::kPortable;
  int64_t workgroups = 0;
  int64_t steps = 0;
  int threads = 1;
  bool prefetches = false;
  // In one step of one workgroup.
  double multiply_adds = 0;
  double shared_elements = 0;
  double direct_elements = 0;

  double totals = 0;         ///< That one workgroup holds.
  double merged_totals = 0;  ///< That a second dispatch adds up.
};

/// The estimated microseconds.
double price(const Cost& cost, const gpu::Tuning& tuning);

}  // namespace ortvk::kernels
