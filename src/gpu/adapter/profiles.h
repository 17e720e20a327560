// What is known of each GPU architecture before anything has been measured on it.
#pragma once

#include <string_view>

#include "gpu/adapter/snapshot.h"
#include "gpu/adapter/tuning.h"

namespace ortvk::gpu {

/// A unit is what runs a workgroup: AMD's compute unit, Intel's Xe core or subslice, NVIDIA's multiprocessor.
struct Profile {
  std::string_view name;
  int subgroup_size = 32;  ///< To ask for, where there is a choice.
  int registers = 0;       ///< As in `Tuning`, like the next three.
  int unrolled_words = 0;
  bool packs_halves = false;
  int threads_per_unit = 0;
  // Of one unit, in a clock.
  int multiply_adds = 0;         ///< In float32.
  int matrix_multiply_adds = 0;  ///< Of float16 into float32. 0 without matrix hardware.
  int shared_bytes = 0;
  double gigahertz = 0;
  // Of a middling product, for drivers that do not say.
  int integrated_units = 0;
  int discrete_units = 0;
};

const Profile& profile_of(const Snapshot& snapshot);
const Profile& unknown_profile();

/// Sets what the profile decides. `units` is 0 if it is not known.
void apply_profile(Tuning& tuning, const Profile& profile, int units, bool is_discrete);

/// What the device computes in a twentieth of a second at its peak. Windows resets one that is busy for two seconds.
double flops_per_submission(const Profile& profile, int units, bool is_discrete);

}  // namespace ortvk::gpu
