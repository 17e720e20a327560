// Large allocations from the driver, each a Vulkan buffer that is carved into ranges.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "gpu/context.h"
#include "gpu/memory/buffer.h"
#include "gpu/memory/vma.h"

namespace ortvk::gpu {

inline constexpr VkBufferUsageFlags kBufferUsage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                                   VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT |
                                                   VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT;

/// Chooses memory types and follows the driver's budget.
class Allocator {
 public:
  explicit Allocator(std::shared_ptr<Context> context);
  Allocator(const Allocator&) = delete;
  Allocator& operator=(const Allocator&) = delete;
  ~Allocator();

  [[nodiscard]] Context& context() const { return *context_; }
  [[nodiscard]] VmaAllocator handle() const { return handle_; }

  /// Of the heaps that serve this placement, fresh from the driver.
  [[nodiscard]] VmaBudget budget(Placement placement) const;
  /// What is left of that.
  [[nodiscard]] int64_t available_bytes(Placement placement) const;

 private:
  std::shared_ptr<Context> context_;
  VmaAllocator handle_ = nullptr;
};

/// Not thread-safe. Sizes are multiples of `Buffer::kAlignment`.
class Block {
 public:
  /// Throws `OutOfMemory`.
  Block(const Allocator& allocator, Placement placement, int64_t capacity);
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block();

  std::optional<Buffer::Range> take(int64_t bytes);
  void give_back(const Buffer::Range& range);

  [[nodiscard]] int64_t capacity() const { return capacity_; }
  [[nodiscard]] bool empty() const { return live_ranges_ == 0; }

 private:
  const Allocator& allocator_;
  int64_t capacity_;
  std::unique_ptr<VmaVirtualBlock_T, void (*)(VmaVirtualBlock)> ranges_;  ///< In units of the alignment.
  int64_t live_ranges_ = 0;
  VkBuffer buffer_ = VK_NULL_HANDLE;
  VmaAllocation allocation_ = nullptr;
  uint64_t address_ = 0;
  std::byte* host_ = nullptr;
  bool readable_ = false;
};

}  // namespace ortvk::gpu
