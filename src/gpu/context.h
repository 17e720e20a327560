// A logical Vulkan device, shared by every object that was made from it.
#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>

#include "gpu/adapter/adapter.h"
#include "gpu/adapter/probe.h"
#include "gpu/api.h"

namespace ortvk::gpu {

/// The live form of `Counters`.
struct Tally {
  std::atomic<int64_t> submissions = 0;
  std::atomic<int64_t> pipelines = 0;
  std::atomic<int64_t> shader_compiles = 0;
  std::atomic<int64_t> allocations = 0;
  std::atomic<int64_t> bytes = 0;
  std::atomic<int64_t> peak_bytes = 0;
  std::atomic<int64_t> used_bytes = 0;
};

class Context {
 public:
  explicit Context(const Adapter& chosen);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  /// Like the free function, but remembers a lost device.
  void check(VkResult result, std::string_view action);

  [[nodiscard]] bool lost() const { return lost_; }

  /// Gives up on a device that hangs. Its work may still be running, so its objects are leaked from now on.
  void abandon();

  /// False when objects must be leaked: on an abandoned device, in a forked child, or while the process exits.
  [[nodiscard]] bool may_destroy() const;

  const Adapter adapter;
  std::atomic<double> flops_per_submission;  ///< The tuning's, or less once work has been timed and found slow.
  VkPhysicalDevice physical_device = VK_NULL_HANDLE;
  VkPhysicalDeviceProperties properties{};
  QueueFamily family;
  bool vulkan13 = false;
  bool memory_budget = false;
  bool chooses_subgroup_size = false;
  bool frugal = false;  ///< No block is larger than the buffer that it is made for.

  DeviceApi api;
  VkDevice device = VK_NULL_HANDLE;
  VkQueue queue = VK_NULL_HANDLE;
  VkPipelineLayout layout = VK_NULL_HANDLE;  ///< Of every pipeline.
  Tally tally;

 private:
  std::atomic<bool> lost_ = false;
  std::atomic<bool> abandoned_ = false;
};

/// Creates a child of the device and destroys it. The context must outlive it.
template <class Handle, auto Create, auto Destroy>
class Owned {
 public:
  template <class Info>
  Owned(Context& context, const Info& info, std::string_view action) : context_(context) {
    context.check((context.api.*Create)(context.device, &info, nullptr, &handle_), action);
  }
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() {
    if (context_.may_destroy()) (context_.api.*Destroy)(context_.device, handle_, nullptr);
  }

  [[nodiscard]] Handle get() const { return handle_; }

 private:
  Context& context_;
  Handle handle_ = VK_NULL_HANDLE;
};

using OwnedBuffer = Owned<VkBuffer, &DeviceApi::vkCreateBuffer, &DeviceApi::vkDestroyBuffer>;
using OwnedCommandPool = Owned<VkCommandPool, &DeviceApi::vkCreateCommandPool, &DeviceApi::vkDestroyCommandPool>;
using OwnedDriverCache = Owned<VkPipelineCache, &DeviceApi::vkCreatePipelineCache, &DeviceApi::vkDestroyPipelineCache>;
using OwnedMemory = Owned<VkDeviceMemory, &DeviceApi::vkAllocateMemory, &DeviceApi::vkFreeMemory>;
using OwnedQueryPool = Owned<VkQueryPool, &DeviceApi::vkCreateQueryPool, &DeviceApi::vkDestroyQueryPool>;
using OwnedSemaphore = Owned<VkSemaphore, &DeviceApi::vkCreateSemaphore, &DeviceApi::vkDestroySemaphore>;
using OwnedShaderModule = Owned<VkShaderModule, &DeviceApi::vkCreateShaderModule, &DeviceApi::vkDestroyShaderModule>;

}  // namespace ortvk::gpu
