// Memory and timeline semaphores that another device or program made on the same GPU.
#pragma once

#include <cstdint>
#include <memory>

#include "gpu/context.h"
#include "gpu/memory/buffer.h"

namespace ortvk::gpu {

/// What a handle is of. A Direct3D 12 fence counts as a resource.
enum class Foreign : uint8_t { kD3d12Resource, kD3d12Heap, kVulkanWin32, kVulkanDescriptor };

bool can_import_memory(const Context& context, Foreign kind);
/// The handle stays the caller's. `size` is that of the whole allocation, which must be of the device's first type of
/// local memory.
std::shared_ptr<Buffer> import_memory(const std::shared_ptr<Context>& context, Foreign kind, void* handle,
                                      int64_t size);

class Semaphore {
 public:
  /// A new timeline, at 0.
  explicit Semaphore(std::shared_ptr<Context> context);
  /// The handle stays the caller's.
  Semaphore(std::shared_ptr<Context> context, Foreign kind, void* handle);

  static bool can_import(const Context& context, Foreign kind);
  [[nodiscard]] VkSemaphore get() const { return semaphore_.get(); }

 private:
  std::shared_ptr<Context> context_;
  OwnedSemaphore semaphore_;
};

}  // namespace ortvk::gpu
