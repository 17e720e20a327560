// The Vulkan functions that we call, as tables that are filled at run time.
#pragma once

#ifndef VK_NO_PROTOTYPES
#define VK_NO_PROTOTYPES
#endif
#include <vulkan/vulkan_core.h>

#include <cstdint>
#include <string_view>
#include <vector>

#define ORTVK_INSTANCE_FUNCTIONS(X)                    \
  X(vkCreateDevice)                                    \
  X(vkEnumerateDeviceExtensionProperties)              \
  X(vkEnumeratePhysicalDevices)                        \
  X(vkGetDeviceProcAddr)                               \
  X(vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR) \
  X(vkGetPhysicalDeviceExternalBufferProperties)       \
  X(vkGetPhysicalDeviceExternalSemaphoreProperties)    \
  X(vkGetPhysicalDeviceFeatures2)                      \
  X(vkGetPhysicalDeviceMemoryProperties)               \
  X(vkGetPhysicalDeviceProperties)                     \
  X(vkGetPhysicalDeviceProperties2)                    \
  X(vkGetPhysicalDeviceQueueFamilyProperties)

#define ORTVK_DEVICE_FUNCTIONS(X)         \
  X(vkAllocateCommandBuffers)             \
  X(vkAllocateMemory)                     \
  X(vkBeginCommandBuffer)                 \
  X(vkBindBufferMemory)                   \
  X(vkCmdBindPipeline)                    \
  X(vkCmdCopyBuffer)                      \
  X(vkCmdDispatch)                        \
  X(vkCmdFillBuffer)                      \
  X(vkCmdPipelineBarrier)                 \
  X(vkCmdPushConstants)                   \
  X(vkCmdResetQueryPool)                  \
  X(vkCmdWriteTimestamp)                  \
  X(vkCreateBuffer)                       \
  X(vkCreateCommandPool)                  \
  X(vkCreateComputePipelines)             \
  X(vkCreatePipelineCache)                \
  X(vkCreatePipelineLayout)               \
  X(vkCreateQueryPool)                    \
  X(vkCreateSemaphore)                    \
  X(vkCreateShaderModule)                 \
  X(vkDestroyBuffer)                      \
  X(vkDestroyCommandPool)                 \
  X(vkDestroyDevice)                      \
  X(vkDestroyPipeline)                    \
  X(vkDestroyPipelineCache)               \
  X(vkDestroyPipelineLayout)              \
  X(vkDestroyQueryPool)                   \
  X(vkDestroySemaphore)                   \
  X(vkDestroyShaderModule)                \
  X(vkEndCommandBuffer)                   \
  X(vkFreeCommandBuffers)                 \
  X(vkFreeMemory)                         \
  X(vkGetBufferDeviceAddress)             \
  X(vkGetBufferMemoryRequirements)        \
  X(vkGetDeviceQueue)                     \
  X(vkGetPipelineCacheData)               \
  X(vkGetPipelineExecutableStatisticsKHR) \
  X(vkGetQueryPoolResults)                \
  X(vkGetSemaphoreCounterValue)           \
  X(vkMapMemory)                          \
  X(vkQueueSubmit)                        \
  X(vkQueueWaitIdle)                      \
  X(vkTrimCommandPool)                    \
  X(vkWaitSemaphores)

namespace ortvk::gpu {

#define ORTVK_DECLARE(name) PFN_##name name = nullptr;

struct InstanceApi {
  PFN_vkGetInstanceProcAddr vkGetInstanceProcAddr = nullptr;
  ORTVK_INSTANCE_FUNCTIONS(ORTVK_DECLARE)
};

struct DeviceApi {
  ORTVK_DEVICE_FUNCTIONS(ORTVK_DECLARE)
};

#undef ORTVK_DECLARE

/// Throws if the result is an error: `OutOfMemory` where that is the cause. `action` completes "Vulkan could not".
void check(VkResult result, std::string_view action);

/// A zeroed Vulkan structure with its type set.
template <class Struct>
Struct make(VkStructureType type) {
  Struct value{};
  value.sType = type;
  return value;
}

/// Vulkan's way of returning a list: `query(&count, items)` is called for the count, and again for the items.
template <class Item, class Query>
std::vector<Item> enumerate(std::string_view action, const Query& query, const Item& blank = {}) {
  uint32_t count = 0;
  check(query(&count, nullptr), action);
  std::vector<Item> items(count, blank);
  if (count != 0) check(query(&count, items.data()), action);
  items.resize(count);
  return items;
}

bool has_extension(const std::vector<VkExtensionProperties>& extensions, std::string_view name);

}  // namespace ortvk::gpu
