// The device memory of the tensors that the caller and its runtime own, which they know only as opaque pointers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "gpu/memory/buffer.h"

namespace ortvk::gpu {
class Device;
}

namespace ortvk::runtime {

/// Thread-safe. Its pointers allow arithmetic within an allocation, but cannot be dereferenced.
class TensorMemory {
 public:
  /// An upload of at most this many bytes leaves a shadow on the host, until the range is written again.
  static constexpr int64_t kMostShadowBytes = 4 << 10;
  /// An upload of at most this many bytes is never waited for: whoever reads it does so through the same queue.
  /// IOBinding uploads an input when it is bound, before the run, which would otherwise cost a submission each.
  static constexpr int64_t kMostQueuedBytes = 1 << 20;

  using Shadow = std::shared_ptr<const std::vector<std::byte>>;

  struct Range {
    std::shared_ptr<gpu::Device> device;  ///< Not the one that is open now, if that was opened after a loss.
    gpu::Slice slice;
    Shadow shadow;
  };

  /// The one for the adapter with this id. The device is not opened before the first allocation.
  static std::shared_ptr<TensorMemory> of(int device_id);

  explicit TensorMemory(int device_id);

  /// Never null, and distinct for zero bytes too. Inside a run, the memory is that of the run's session.
  void* allocate(int64_t size);
  /// The same for a buffer that is there already.
  void* adopt(std::shared_ptr<gpu::Device> device, std::shared_ptr<gpu::Buffer> buffer);
  /// The memory is reused only after the queued work that touches it.
  void free(void* pointer);

  /// These fail unless the bytes lie in one allocation.
  Range for_reading(const void* pointer, int64_t size);
  /// Drops the shadows that the bytes overlap.
  Range for_writing(const void* pointer, int64_t size);

  /// Has read `from` when it returns.
  void upload(void* to, const void* from, int64_t size);

 private:
  struct Allocation {
    std::shared_ptr<gpu::Device> device;
    std::shared_ptr<gpu::Buffer> buffer;
    std::map<int64_t, Shadow> shadows;  ///< By offset. They do not overlap.
  };
  struct Place {
    Allocation& allocation;
    int64_t offset;
  };

  uintptr_t free_address(int64_t size);
  Place find(const void* pointer, int64_t size);

  int device_id_;
  uintptr_t first_address_;

  std::mutex mutex_;  ///< Protects the members below.
  uintptr_t next_address_;
  std::map<uintptr_t, Allocation> allocations_;
};

/// A null memory stands for the host.
struct TensorCopy {
  TensorMemory* from_memory = nullptr;
  const void* from = nullptr;
  TensorMemory* to_memory = nullptr;
  void* to = nullptr;
  int64_t size = 0;
};

/// Makes copies that do not depend on each other. The downloads share one wait, after which the thread's run is
/// settled. The others are only queued inside a run, and finished outside one unless they are small uploads.
void copy_tensors(std::span<const TensorCopy> copies);

}  // namespace ortvk::runtime
