// Asks a driver about one of its devices, through a chain of structures that also enables what was found.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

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

/// Of VK_VALVE_shader_mixed_float_dot_product, which is newer than the headers that we ask for.
struct MixedDotFeatures {
  VkStructureType sType;  // NOLINT(readability-identifier-naming)
  void* pNext;            // NOLINT(readability-identifier-naming)
  VkBool32 float16_into_float32;
  std::array<VkBool32, 3> others;
};

/// Holds those of our features that a Vulkan 1.2 device has, and no others.
struct Features {
  Features(const InstanceApi& api, VkPhysicalDevice device);
  Features(const Features&) = delete;
  Features& operator=(const Features&) = delete;
  ~Features() = default;

  [[nodiscard]] bool has(std::string_view extension) const { return has_extension(available, extension); }

  std::vector<VkExtensionProperties> available;
  std::vector<const char*> extensions;  ///< Those to enable.
  bool vulkan13 = false;

  VkPhysicalDeviceFeatures2 core{};  ///< The head of the chain.
  VkPhysicalDeviceVulkan11Features v11{};
  VkPhysicalDeviceVulkan12Features v12{};
  VkPhysicalDeviceSubgroupSizeControlFeatures size_control{};
  VkPhysicalDeviceMaintenance4Features maintenance4{};
  VkPhysicalDeviceShaderIntegerDotProductFeatures dot_product{};
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrix{};
  VkPhysicalDeviceShaderBfloat16FeaturesKHR bfloat16{};
  VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR statistics{};
  MixedDotFeatures mixed_dot{};
};

/// Gives a structure its type and puts it in the chain that starts at `head`.
template <class Head, class Struct>
void link(Head& head, Struct& item, VkStructureType type) {
  item.sType = type;
  item.pNext = head.pNext;
  head.pNext = &item;
}

}  // namespace ortvk::gpu
