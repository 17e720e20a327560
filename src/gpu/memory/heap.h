// The blocks of one placement: which of them serves a request, and how many empty ones are kept.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>

#include "gpu/memory/block.h"
#include "gpu/memory/buffer.h"

namespace ortvk::gpu {

/// Thread-safe. Small buffers share blocks of one size. A large one has a block to itself, which small ones never pin.
class Heap {
 public:
  Heap(std::shared_ptr<Allocator> allocator, Placement placement);

  /// If `frugal`, a new block is no larger than the request. Throws `OutOfMemory`.
  Buffer::Range take(int64_t size, bool frugal);
  void give_back(const Buffer::Range& range, int64_t size);

  /// Returns all empty blocks to the driver.
  void trim();

 private:
  Buffer::Range find_room(int64_t bytes, bool frugal);
  void keep_spares(int64_t bytes);

  std::shared_ptr<Allocator> allocator_;
  Placement placement_;
  std::mutex mutex_;
  std::list<Block> shared_;
  std::list<Block> large_;  ///< Empty ones are in the order in which they became so.
};

}  // namespace ortvk::gpu
