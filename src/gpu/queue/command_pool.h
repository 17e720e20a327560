// Command buffers that are recycled, so that recording seldom makes the driver allocate.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "gpu/context.h"

namespace ortvk::gpu {

/// Thread-safe.
class CommandPool {
 public:
  struct Recycler {
    CommandPool* pool = nullptr;
    void operator()(VkCommandBuffer commands) const { pool->recycle(commands); }
  };
  /// Must not outlive its pool, nor be released while the device runs it.
  using Commands = std::unique_ptr<VkCommandBuffer_T, Recycler>;

  /// `usage` is that of every command buffer.
  CommandPool(std::shared_ptr<Context> context, VkCommandBufferUsageFlags usage);

  /// Ends what `body` records with a barrier for all later work and for the host, so none needs one at its start.
  Commands record(const std::function<void(VkCommandBuffer)>& body);

  /// Returns the idle command buffers to the driver, with the memory that it holds for later ones.
  void trim();

  [[nodiscard]] Context& context() const { return *context_; }

 private:
  void recycle(VkCommandBuffer commands);

  std::shared_ptr<Context> context_;
  VkCommandBufferUsageFlags usage_;
  OwnedCommandPool pool_;
  std::mutex mutex_;  ///< Vulkan lets one thread at a time record from a pool.
  std::vector<VkCommandBuffer> idle_;
};

/// Orders dispatches after dispatches.
void shader_barrier(const DeviceApi& api, VkCommandBuffer commands);

/// Orders copies and fills after copies and fills.
void transfer_barrier(const DeviceApi& api, VkCommandBuffer commands);

}  // namespace ortvk::gpu
