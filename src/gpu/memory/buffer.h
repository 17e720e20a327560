// A range of memory that shaders reach by its address.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "ir/error.h"

namespace ortvk::gpu {

class Heap;
class Block;

enum class Placement : uint8_t {
  kDevice,    ///< Tensors. The host reaches them through the queue.
  kBoundary,  ///< A run's inputs and outputs. Where memory is unified the host reaches them itself; otherwise as above.
  kTable,     ///< Small, written and read by the host, coherent, and device-local where possible.
  kUpload,    ///< Host memory that the host writes and the device reads.
  kDownload,  ///< Cached host memory that the device writes and the host reads.
};

/// Thrown where releasing other memory and trying again may help.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

/// Made by `Device::allocate`, with undefined contents. It may outlive its `Device`.
class Buffer {
 public:
  /// Of every address. A buffer also owns the bytes up to the next multiple of this, and at least this many.
  static constexpr int64_t kAlignment = 256;

  /// Where a heap put the buffer.
  struct Range {
    Block* block = nullptr;
    uint64_t handle = 0;
    uint64_t vulkan_buffer = 0;
    int64_t offset = 0;  ///< In that.
    uint64_t address = 0;
    std::byte* host = nullptr;
    bool readable = false;  ///< Whether the host reads it as fast as its own memory.
  };

  Buffer(std::shared_ptr<Heap> heap, int64_t size, bool frugal);
  /// Of memory that somebody else allocated, which `owner` holds. It need not be aligned, and owns no further bytes.
  Buffer(std::shared_ptr<void> owner, const Range& range, int64_t size)
      : owner_(std::move(owner)), size_(size), range_(range) {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  [[nodiscard]] uint64_t address() const { return range_.address; }
  [[nodiscard]] int64_t size() const { return size_; }
  [[nodiscard]] bool is_imported() const { return heap_ == nullptr; }
  [[nodiscard]] const Range& range() const { return range_; }

  /// Coherent, so nothing needs flushing. May be null for `Placement::kDevice` and `Placement::kBoundary`.
  [[nodiscard]] std::byte* mapped() const { return range_.host; }

 private:
  friend class Batch;

  std::shared_ptr<Heap> heap_;
  std::shared_ptr<void> owner_;
  int64_t size_;
  Range range_;
  uint64_t last_use_ = 0;  ///< The ticket of the latest work that touches it. Protected by the queue's mutex.
};

/// Part of a buffer, in bytes.
struct Slice {
  std::shared_ptr<Buffer> buffer;
  int64_t offset = 0;
  int64_t size = 0;

  [[nodiscard]] uint64_t address() const { return buffer->address() + static_cast<uint64_t>(offset); }
};

inline Slice whole(const std::shared_ptr<Buffer>& buffer) { return {buffer, 0, buffer->size()}; }

}  // namespace ortvk::gpu
