// Fits a device's tuning to the times of candidates.
#pragma once

#include <span>
#include <string>

#include "gpu/adapter/tuning.h"

namespace ortvk::gpu {

/// One candidate's time on one problem.
struct Measurement {
  std::string problem;
  Cost cost;
  double time_us = 0;
};

/// The rates under which `price` comes closest to the times, and the registers that the quickest candidates need. A
/// tier with few measurements keeps its rates.
Tuning fit(Tuning tuning, std::span<const Measurement> measurements, bool fits_compute_units);

/// How much longer the problems take with the cheapest candidates than with the quickest, as a geometric mean.
double slowdown(const Tuning& tuning, std::span<const Measurement> measurements);

}  // namespace ortvk::gpu
