#include "gpu/memory/device_memory.h"

#include <algorithm>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <utility>

#include "gpu/memory/block.h"
#include "gpu/memory/buffer.h"

namespace ortvk::gpu {

/// The blocks of one placement. Thread-safe. Small buffers share blocks of one size. A large one has a block to itself,
/// which small ones never pin.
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

namespace {

constexpr int64_t kMiB = 1 << 20;
/// A large device runs large models, and may keep this fraction of its memory in spare blocks.
constexpr int64_t kSpareShare = 64;

struct Policy {
  int64_t block_bytes;
  int64_t spare_bytes;  ///< Enough that the inputs and outputs of repeated runs never reach the driver.
};

constexpr Policy policy(Placement placement) {
  switch (placement) {
    case Placement::kDevice:
    case Placement::kBoundary:
      return {64 * kMiB, 256 * kMiB};
    case Placement::kTable:
      return {kMiB, 4 * kMiB};
    default:
      return {16 * kMiB, 96 * kMiB};
  }
}

int64_t round_up(int64_t value, int64_t step) { return (value + step - 1) / step * step; }

int64_t padded(int64_t size) { return round_up(std::max<int64_t>(size, 1), Buffer::kAlignment); }

}  // namespace

Heap::Heap(std::shared_ptr<Allocator> allocator, Placement placement)
    : allocator_(std::move(allocator)), placement_(placement) {}

Buffer::Range Heap::take(int64_t size, bool frugal) {
  const std::scoped_lock lock(mutex_);
  const Buffer::Range range = find_room(padded(size), frugal);
  allocator_->context().tally.used_bytes += size;
  return range;
}

Buffer::Range Heap::find_room(int64_t bytes, bool frugal) {
  const int64_t block_bytes = policy(placement_).block_bytes;
  const bool large = bytes > block_bytes / 2;
  Block* block = nullptr;
  if (large) {
    for (Block& spare : large_) {
      const bool fits = spare.empty() && spare.capacity() >= bytes && spare.capacity() <= bytes + (bytes / 2);
      if (fits && (block == nullptr || spare.capacity() < block->capacity())) block = &spare;
    }
  } else {
    for (Block& shared : shared_) {
      if (const auto range = shared.take(bytes)) return *range;
    }
  }
  if (block == nullptr) {
    // Rounding lets a tensor that grows a little with each run go on using its block.
    const int64_t roomy = large ? round_up(bytes, block_bytes / 32) : block_bytes;
    const int64_t limit = allocator_->context().adapter.traits.capabilities.max_allocation;
    const int64_t capacity = frugal || roomy > limit ? bytes : roomy;
    block = &(large ? large_ : shared_).emplace_back(*allocator_, placement_, capacity);
  }
  if (const auto range = block->take(bytes)) return *range;
  fail("An empty block of ", block->capacity(), " bytes has no room for ", bytes, '.');
}

void Heap::give_back(const Buffer::Range& range, int64_t size) {
  const std::scoped_lock lock(mutex_);
  allocator_->context().tally.used_bytes -= size;
  range.block->give_back(range);
  if (!range.block->empty()) return;
  const int64_t share = placement_ == Placement::kDevice ? allocator_->context().adapter.memory_bytes / kSpareShare : 0;
  const int64_t spare_bytes = std::max(policy(placement_).spare_bytes, share);
  const auto large = std::ranges::find_if(large_, [&](const Block& block) { return &block == range.block; });
  if (large != large_.end())
    large_.splice(large->capacity() > spare_bytes ? large_.begin() : large_.end(), large_, large);
  keep_spares(spare_bytes);
}

void Heap::trim() {
  const std::scoped_lock lock(mutex_);
  keep_spares(0);
}

void Heap::keep_spares(int64_t bytes) {
  int64_t spare = 0;
  for (const std::list<Block>* blocks : {&large_, &shared_}) {
    for (const Block& block : *blocks) spare += block.empty() ? block.capacity() : 0;
  }
  for (std::list<Block>* blocks : {&large_, &shared_}) {
    for (auto block = blocks->begin(); block != blocks->end() && spare > bytes;) {
      if (block->empty()) {
        spare -= block->capacity();
        block = blocks->erase(block);
      } else {
        ++block;
      }
    }
  }
}

Buffer::Buffer(std::shared_ptr<Heap> heap, int64_t size, bool frugal)
    : heap_(std::move(heap)), size_(size), range_(heap_->take(size, frugal)) {}

Buffer::~Buffer() {
  if (heap_) heap_->give_back(range_, size_);
}

Memory::Memory(std::shared_ptr<Context> context, std::function<void()> reclaim)
    : allocator_(std::make_shared<Allocator>(std::move(context))), reclaim_(std::move(reclaim)) {
  for (size_t i = 0; i < heaps_.size(); ++i)
    heaps_.at(i) = std::make_shared<Heap>(allocator_, static_cast<Placement>(i));
}

std::shared_ptr<Buffer> Memory::allocate(int64_t bytes, Placement placement) {
  const Adapter& adapter = allocator_->context().adapter;
  if (bytes < 0 || bytes > adapter.traits.capabilities.max_allocation) {
    fail("Cannot allocate ", bytes, " bytes: one buffer on ", adapter.name, " holds at most ",
         adapter.traits.capabilities.max_allocation, '.');
  }
  if (placement == Placement::kBoundary && !adapter.traits.capabilities.unified_memory) placement = Placement::kDevice;
  const std::shared_ptr<Heap>& heap = heaps_.at(static_cast<size_t>(placement));
  try {
    return std::make_shared<Buffer>(heap, bytes, allocator_->context().frugal);
  } catch (const OutOfMemory&) {
    reclaim_();
    trim();
  }
  const int64_t available = allocator_->available_bytes(placement);  // Also brings the budget up to date.
  try {
    return std::make_shared<Buffer>(heap, bytes, true);
  } catch (const OutOfMemory&) {
    throw OutOfMemory(cat("Out of ", placement <= Placement::kBoundary ? "device" : "host-visible", " memory on ",
                          adapter.name, ": ", bytes, " bytes are needed and ", available,
                          " are available. Other users of the device may hold the rest."));
  }
}

void Memory::trim() {
  for (const std::shared_ptr<Heap>& heap : heaps_) heap->trim();
}

int64_t Memory::available_bytes() const { return allocator_->available_bytes(Placement::kDevice); }

int64_t Memory::process_bytes() const { return static_cast<int64_t>(allocator_->budget(Placement::kDevice).usage); }

}  // namespace ortvk::gpu
