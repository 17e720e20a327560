#include "gpu/adapter/feature_chain.h"

namespace ortvk::gpu {
namespace {

/// Clears all but the named members, because some features, such as robust buffer access, slow every shader down.
template <class Struct, class... Members>
void keep_only(Struct& features, Members... members) {
  Struct kept{};
  if constexpr (requires { features.pNext; }) {
    kept.sType = features.sType;
    kept.pNext = features.pNext;
  }
  ((kept.*members = features.*members), ...);
  features = kept;
}

}  // namespace

Features::Features(const InstanceApi& api, VkPhysicalDevice device)
    : available(enumerate<VkExtensionProperties>("list a device's extensions", [&](uint32_t* count, auto items) {
        return api.vkEnumerateDeviceExtensionProperties(device, nullptr, count, items);
      })) {
  VkPhysicalDeviceProperties properties{};
  api.vkGetPhysicalDeviceProperties(device, &properties);
  vulkan13 = properties.apiVersion >= VK_API_VERSION_1_3;

  const auto use = [&](const char* extension) {
    if (has(extension)) extensions.push_back(extension);
    return has(extension);
  };
  use(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
  use("VK_KHR_portability_subset");  // Must be enabled where it is offered.

  core.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2;
  link(core, v11, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES);
  link(core, v12, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES);
  if (vulkan13 || use(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME)) {
    link(core, size_control, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES);
  }
  if (vulkan13 || use(VK_KHR_MAINTENANCE_4_EXTENSION_NAME)) {
    link(core, maintenance4, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_FEATURES);
  }
  if (vulkan13 || use(VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME)) {
    link(core, dot_product, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES);
  }
  if (use(VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME)) {
    link(core, matrix, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR);
  }
  api.vkGetPhysicalDeviceFeatures2(device, &core);

  using V10 = VkPhysicalDeviceFeatures;
  using V11 = VkPhysicalDeviceVulkan11Features;
  using V12 = VkPhysicalDeviceVulkan12Features;
  keep_only(core.features, &V10::shaderInt16, &V10::shaderInt64, &V10::shaderFloat64);
  keep_only(v11, &V11::storageBuffer16BitAccess, &V11::uniformAndStorageBuffer16BitAccess);
  keep_only(v12, &V12::bufferDeviceAddress, &V12::timelineSemaphore, &V12::storageBuffer8BitAccess,
            &V12::uniformAndStorageBuffer8BitAccess, &V12::shaderInt8, &V12::shaderFloat16,
            &V12::shaderBufferInt64Atomics, &V12::scalarBlockLayout, &V12::shaderSubgroupExtendedTypes,
            &V12::subgroupBroadcastDynamicId, &V12::vulkanMemoryModel, &V12::vulkanMemoryModelDeviceScope);
  keep_only(matrix, &VkPhysicalDeviceCooperativeMatrixFeaturesKHR::cooperativeMatrix);
  // The memory model without device scope would outlaw ordinary atomics.
  if (v12.vulkanMemoryModelDeviceScope == VK_FALSE) v12.vulkanMemoryModel = VK_FALSE;
}

}  // namespace ortvk::gpu
