// Asks a driver about one of its devices.
#pragma once

#include <cstdint>
#include <optional>

#include "gpu/adapter/snapshot.h"
#include "gpu/api.h"

namespace ortvk::gpu {

struct QueueFamily {
  uint32_t index = 0;
  uint32_t timestamp_bits = 0;
};

Snapshot take_snapshot(const InstanceApi& api, VkPhysicalDevice device);

/// The best family for compute work: one with a clock, and if possible one that the desktop does not draw on.
std::optional<QueueFamily> find_compute_family(const InstanceApi& api, VkPhysicalDevice device);

}  // namespace ortvk::gpu
