// All of a device's heaps, and what happens when one runs out.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>

#include "gpu/memory/buffer.h"

namespace ortvk::gpu {

class Allocator;
class Context;

/// Thread-safe.
class Memory {
 public:
  /// `reclaim` is called when memory is short, to release what queued work and caches hold.
  Memory(std::shared_ptr<Context> context, std::function<void()> reclaim);

  std::shared_ptr<Buffer> allocate(int64_t bytes, Placement placement);
  void trim();
  [[nodiscard]] int64_t available_bytes() const;
  [[nodiscard]] int64_t process_bytes() const;

 private:
  std::shared_ptr<Allocator> allocator_;
  std::array<std::shared_ptr<Heap>, 5> heaps_;  ///< By placement.
  std::function<void()> reclaim_;
};

}  // namespace ortvk::gpu
