#include "runtime/memory/scratch_pool.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "runtime/memory/session_memory.h"
#include "runtime/run/run_scope.h"

namespace ortvk::runtime {
namespace {

bool holds(const Scratch& scratch, std::span<const int64_t> block_bytes) {
  for (size_t i = 0; i < block_bytes.size(); ++i) {
    if (i >= scratch.blocks.size() || scratch.blocks[i]->size() < block_bytes[i]) return false;
  }
  return true;
}

/// Inputs of ordinary, varying sizes never waste this much for this long, and so never pay for growing back.
constexpr int64_t kWastefulFactor = 128;
constexpr int64_t kWastefulBytes = 8 << 20;
constexpr int kMostWastefulRuns = 32;

/// Counts the run, and says whether the scratch memory is still worth its size.
bool is_worth_keeping(Scratch& scratch, std::span<const int64_t> block_bytes) {
  int64_t held = 0;
  for (const auto& block : scratch.blocks) held += block->size();
  const int64_t needed = std::accumulate(block_bytes.begin(), block_bytes.end(), int64_t{0});
  const bool wasteful = held > kWastefulBytes && held / kWastefulFactor > needed;
  const uint64_t run = RunScope::id();
  const bool is_new_run = std::exchange(scratch.last_run, run) != run;
  scratch.wasteful_runs = wasteful ? scratch.wasteful_runs + (is_new_run ? 1 : 0) : 0;
  return scratch.wasteful_runs <= kMostWastefulRuns;
}

/// Growing by at least a quarter keeps slowly growing inputs from asking the driver on every run.
std::shared_ptr<gpu::Buffer> grow(SessionMemory& memory, int64_t had, int64_t needed) {
  const int64_t roomy = std::min(had + had / 4, memory.device()->traits().capabilities.max_allocation);
  if (roomy <= needed || memory.limited()) return memory.allocate(needed);
  try {
    return memory.allocate(roomy);
  } catch (const gpu::OutOfMemory&) {
    return memory.allocate(needed);
  }
}

}  // namespace

std::shared_ptr<ScratchPool> ScratchPool::of(const std::shared_ptr<gpu::Device>& device) {
  struct Pools {
    std::mutex mutex;
    std::map<std::weak_ptr<gpu::Device>, std::weak_ptr<ScratchPool>, std::owner_less<>> by_device;
  };
  static auto* const kPools = new Pools;  // Never destroyed, as other threads may still run while the process exits.
  const std::scoped_lock lock(kPools->mutex);
  std::erase_if(kPools->by_device, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<ScratchPool> pool = kPools->by_device[device].lock();
  if (!pool) kPools->by_device[device] = pool = make(*device);
  return pool;
}

std::shared_ptr<ScratchPool> ScratchPool::make(gpu::Device& device) {
  auto pool = std::make_shared<ScratchPool>();
  device.add_cache(pool);
  return pool;
}

Scratch ScratchPool::take(SessionMemory& memory, std::span<const int64_t> block_bytes, uint64_t preferred) {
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
      if (is_worth_keeping(scratch, block_bytes) && holds(scratch, block_bytes)) return scratch;
    }
    scratch.id = ++last_id_;
  }
  if (scratch.wasteful_runs > kMostWastefulRuns) {
    scratch = {.id = scratch.id};
    memory.device()->trim();
  }
  scratch.blocks.resize(memory.limited() ? block_bytes.size() : std::max(scratch.blocks.size(), block_bytes.size()));
  for (size_t i = 0; i < block_bytes.size(); ++i) {
    std::shared_ptr<gpu::Buffer>& block = scratch.blocks[i];
    const int64_t had = block ? block->size() : 0;
    if (had >= block_bytes[i]) continue;
    block.reset();
    block = grow(memory, had, block_bytes[i]);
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
