#include "gpu/memory/device_memory.h"

#include <utility>

#include "gpu/memory/heap.h"

namespace ortvk::gpu {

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
    throw OutOfMemory(cat("Out of ", placement == Placement::kDevice ? "device" : "host-visible", " memory on ",
                          adapter.name, ": ", bytes, " bytes are needed and ", available,
                          " are available. Use smaller inputs, or close other users of the device."));
  }
}

void Memory::trim() {
  for (const std::shared_ptr<Heap>& heap : heaps_) heap->trim();
}

int64_t Memory::available_bytes() const { return allocator_->available_bytes(Placement::kDevice); }

int64_t Memory::process_bytes() const { return static_cast<int64_t>(allocator_->budget(Placement::kDevice).usage); }

}  // namespace ortvk::gpu
