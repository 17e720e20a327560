#include "runtime/memory/session_memory.h"

#include <algorithm>
#include <utility>

#include "gpu/device.h"
#include "ir/error.h"
#include "runtime/memory/scratch_pool.h"

namespace ortvk::runtime {

/// Owns a buffer, and its share of the limit.
struct SessionMemory::Charge {
  std::shared_ptr<std::atomic<int64_t>> held;
  int64_t bytes = 0;
  std::shared_ptr<gpu::Buffer> buffer;

  Charge() = default;
  Charge(const Charge&) = delete;
  Charge& operator=(const Charge&) = delete;
  ~Charge() {
    buffer.reset();
    if (held) *held -= bytes;
  }
};

SessionMemory::SessionMemory(std::shared_ptr<gpu::Device> device, std::optional<int64_t> limit)
    : device_(std::move(device)),
      limit_(limit),
      scratch_(limit ? ScratchPool::make(*device_) : ScratchPool::of(device_)),
      held_(std::make_shared<std::atomic<int64_t>>(0)) {}

SessionMemory::~SessionMemory() {
  // Work whose submission failed is still queued, and holds the session's weights.
  device_->drain();
  shrink();
}

int64_t SessionMemory::reserve(int64_t bytes) {
  int64_t held = *held_;
  while (bytes <= *limit_ - held && !held_->compare_exchange_weak(held, held + bytes)) {
  }
  return *limit_ - held;
}

std::shared_ptr<gpu::Buffer> SessionMemory::allocate(int64_t bytes, gpu::Placement placement) {
  if (!limit_) return device_->allocate(bytes, placement);
  const auto charge = std::make_shared<Charge>();
  if (reserve(bytes) < bytes) {
    device_->queue().wait(device_->queue().latest(), false);
    scratch_->release_idle();
    if (const int64_t available = reserve(bytes); available < bytes) {
      throw gpu::OutOfMemory(cat("Out of device memory under memory_limit=", *limit_, ": ", bytes,
                                 " bytes are needed and ", available,
                                 " are available. Raise the limit, or use fewer runs at once."));
    }
  }
  charge->held = held_;
  charge->bytes = bytes;
  charge->buffer = device_->allocate(bytes, placement);
  return {charge, charge->buffer.get()};
}

int64_t SessionMemory::available_bytes() const {
  return limit_ ? std::min(*limit_ - *held_, device_->available_bytes()) : device_->available_bytes();
}

void SessionMemory::shrink() {
  scratch_->release_idle();
  device_->trim();
}

}  // namespace ortvk::runtime
