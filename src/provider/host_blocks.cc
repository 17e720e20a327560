#include "provider/host_blocks.h"

#include <iterator>
#include <map>
#include <mutex>
#include <new>

namespace ortvk::provider {
namespace {

/// As the runtime's own allocator has it.
constexpr std::align_val_t kAlignment{64};

struct Blocks {
  std::mutex mutex;
  std::map<uintptr_t, size_t> sizes;
};

Blocks& blocks() {
  static auto* const kBlocks = new Blocks;  // Never destroyed, as other threads may run while the process exits.
  return *kBlocks;
}

}  // namespace

void* allocate_host_block(size_t size) {
  void* pointer = ::operator new(size, kAlignment);
  const std::scoped_lock lock(blocks().mutex);
  blocks().sizes.emplace(reinterpret_cast<uintptr_t>(pointer), size);
  return pointer;
}

bool free_host_block(void* pointer) {
  const std::scoped_lock lock(blocks().mutex);
  if (blocks().sizes.erase(reinterpret_cast<uintptr_t>(pointer)) == 0) return false;
  ::operator delete(pointer, kAlignment);
  return true;
}

bool lies_in_host_block(const void* pointer, int64_t size) {
  const auto address = reinterpret_cast<uintptr_t>(pointer);
  const std::scoped_lock lock(blocks().mutex);
  const auto after = blocks().sizes.upper_bound(address);
  if (after == blocks().sizes.begin()) return false;
  const auto& [start, bytes] = *std::prev(after);
  return address - start + static_cast<size_t>(size) <= bytes;
}

}  // namespace ortvk::provider
