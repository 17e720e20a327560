// The process's one Vulkan instance, and the physical devices that it found.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "gpu/adapter/snapshot.h"
#include "gpu/api.h"

namespace ortvk::gpu {

/// Never destroyed: drivers tear themselves down at exit in an order that we cannot know.
class Instance {
 public:
  static constexpr uint32_t kApiVersion = VK_API_VERSION_1_3;

  /// Fails if there is no loader or no driver.
  static const Instance& get();

  [[nodiscard]] VkInstance handle() const { return handle_; }
  [[nodiscard]] const InstanceApi& api() const { return api_; }
  [[nodiscard]] std::span<const Snapshot> snapshots() const { return snapshots_; }
  [[nodiscard]] VkPhysicalDevice physical_device(size_t snapshot_index) const { return devices_.at(snapshot_index); }

 private:
  Instance();

  InstanceApi api_;
  VkInstance handle_ = VK_NULL_HANDLE;
  std::vector<VkPhysicalDevice> devices_;
  std::vector<Snapshot> snapshots_;
};

}  // namespace ortvk::gpu
