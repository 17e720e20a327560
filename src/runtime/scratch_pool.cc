#include "runtime/scratch_pool.h"

#include <algorithm>
#include <map>
#include <utility>

namespace ortvk::runtime {
namespace {

bool holds(const Scratch& scratch, std::span<const int64_t> block_bytes) {
  for (size_t i = 0; i < block_bytes.size(); ++i) {
    if (i >= scratch.blocks.size() || scratch.blocks[i]->size() < block_bytes[i]) return false;
  }
  return true;
}

}  // namespace

std::shared_ptr<ScratchPool> ScratchPool::of(const std::shared_ptr<gpu::Device>& device) {
  static std::mutex mutex;
  static std::map<const gpu::Device*, std::weak_ptr<ScratchPool>> pools;
  const std::scoped_lock lock(mutex);
  std::shared_ptr<ScratchPool> pool = pools[device.get()].lock();
  if (!pool) pools[device.get()] = pool = std::make_shared<ScratchPool>(device);
  return pool;
}

Scratch ScratchPool::take(std::span<const int64_t> block_bytes, uint64_t preferred) {
  if (block_bytes.empty()) return {};
  Scratch scratch;
  {
    const std::scoped_lock lock(mutex_);
    const auto merit = [&](const Scratch& x) { return holds(x, block_bytes) ? (x.id == preferred ? 2 : 1) : 0; };
    const auto best =
        std::max_element(idle_.begin(), idle_.end(), [&](const auto& a, const auto& b) { return merit(a) < merit(b); });
    if (best != idle_.end()) {
      scratch = std::move(*best);
      idle_.erase(best);
      if (holds(scratch, block_bytes)) return scratch;
    }
    scratch.id = ++last_id_;
  }
  scratch.blocks.resize(std::max(scratch.blocks.size(), block_bytes.size()));
  for (size_t i = 0; i < block_bytes.size(); ++i) {
    std::shared_ptr<gpu::Buffer>& block = scratch.blocks[i];
    const int64_t had = block ? block->size() : 0;
    if (had >= block_bytes[i]) continue;
    block.reset();
    // Growing by at least a quarter keeps slowly growing inputs from asking the driver on every run.
    try {
      block = device_->allocate(std::max(block_bytes[i], std::min(had + had / 4, device_->traits().max_allocation)));
    } catch (const gpu::OutOfMemory&) {
      release_idle();
      block = device_->allocate(block_bytes[i]);
    }
  }
  return scratch;
}

void ScratchPool::give_back(Scratch scratch) {
  if (scratch.blocks.empty()) return;
  const std::scoped_lock lock(mutex_);
  idle_.push_back(std::move(scratch));
}

void ScratchPool::release_idle() {
  const std::scoped_lock lock(mutex_);
  idle_.clear();
}

}  // namespace ortvk::runtime
