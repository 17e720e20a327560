// What is known of a device, and the one place where vendors are told apart.
#pragma once

#include <span>
#include <string_view>

#include "gpu/adapter/capabilities.h"
#include "gpu/adapter/tuning.h"

namespace ortvk::gpu {

struct Snapshot;

struct Traits {
  Capabilities capabilities;
  Tuning tuning;

  bool operator==(const Traits&) const = default;
};

/// A pure function: all vendor rules are applied here.
Traits traits_of(const Snapshot& snapshot);

/// Takes the named ability away, to run a weaker device's paths. Returns false if the name is not in `mask_names()`.
bool mask(Traits& traits, std::string_view name);

std::span<const std::string_view> mask_names();

}  // namespace ortvk::gpu
