#include "runtime/memory/tensor_memory.h"

#include <algorithm>
#include <cstring>

#include "gpu/device.h"
#include "gpu/os.h"
#include "ir/error.h"
#include "runtime/memory/session_memory.h"
#include "runtime/run/run_scope.h"

namespace ortvk::runtime {
namespace {

// Each device has its own span of addresses, above any that a process can map, so a stray access faults at once.
static_assert(sizeof(uintptr_t) == 8);
constexpr uintptr_t kFirstAddress = uintptr_t{1} << 62U;
constexpr uintptr_t kAddressesPerDevice = uintptr_t{1} << 52U;

/// The addresses that an allocation takes, with a gap so that its end is not the next one's start.
uintptr_t extent(int64_t size) {
  return static_cast<uintptr_t>((size / gpu::Buffer::kAlignment + 1) * gpu::Buffer::kAlignment);
}

using Shadows = std::map<int64_t, TensorMemory::Shadow>;

/// The first shadow that ends after the offset.
Shadows::iterator shadow_from(Shadows& shadows, int64_t offset) {
  const auto next = shadows.upper_bound(offset);
  if (next == shadows.begin()) return next;
  const auto previous = std::prev(next);
  return previous->first + std::ssize(*previous->second) > offset ? previous : next;
}

void drop_shadows(Shadows& shadows, int64_t offset, int64_t size) {
  if (size > 0) shadows.erase(shadow_from(shadows, offset), shadows.lower_bound(offset + size));
}

TensorMemory::Shadow shadow_of(Shadows& shadows, int64_t offset, int64_t size) {
  const auto found = shadow_from(shadows, offset);
  if (found == shadows.end()) return nullptr;
  const auto& [start, shadow] = *found;
  if (start > offset || start + std::ssize(*shadow) < offset + size) return nullptr;
  if (std::ssize(*shadow) == size) return shadow;
  const auto first = shadow->begin() + (offset - start);
  return std::make_shared<const std::vector<std::byte>>(first, first + size);
}

}  // namespace

std::shared_ptr<TensorMemory> TensorMemory::of(int device_id) {
  struct Memories {
    std::mutex mutex;
    std::map<int, std::weak_ptr<TensorMemory>> by_id;
  };
  static auto* const kMemories = new Memories;  // Never destroyed, as other threads may run while the process exits.
  const std::scoped_lock lock(kMemories->mutex);
  auto memory = kMemories->by_id[device_id].lock();
  if (!memory) kMemories->by_id[device_id] = memory = std::make_shared<TensorMemory>(device_id);
  return memory;
}

TensorMemory::TensorMemory(int device_id)
    : device_id_(device_id),
      first_address_(kFirstAddress + static_cast<uintptr_t>(device_id) * kAddressesPerDevice),
      next_address_(first_address_) {}

/// Next fit, so that a stale pointer stays invalid for as long as possible.
uintptr_t TensorMemory::free_address(int64_t size) {
  while (true) {
    if (next_address_ + extent(size) > first_address_ + kAddressesPerDevice) next_address_ = first_address_;
    const uintptr_t address = next_address_;
    next_address_ += extent(size);
    const auto after = allocations_.lower_bound(next_address_);
    if (after == allocations_.begin()) return address;
    const auto& [start, before] = *std::prev(after);
    const uintptr_t end = start + extent(before.buffer->size());
    if (end <= address) return address;
    next_address_ = end;
  }
}

void* TensorMemory::allocate(int64_t size) {
  const std::shared_ptr<SessionMemory> session = RunScope::memory();
  const bool for_session = session != nullptr && session->device()->adapter().id == device_id_;
  auto device = for_session ? session->device() : gpu::Device::open(device_id_);
  auto buffer = for_session ? session->allocate(size, gpu::Placement::kBoundary) : device->allocate(size);
  return adopt(std::move(device), std::move(buffer));
}

void* TensorMemory::adopt(std::shared_ptr<gpu::Device> device, std::shared_ptr<gpu::Buffer> buffer) {
  const std::scoped_lock lock(mutex_);
  const uintptr_t address = free_address(buffer->size());
  allocations_.emplace(address, Allocation{std::move(device), std::move(buffer), {}});
  return reinterpret_cast<void*>(address);
}

void TensorMemory::free(void* pointer) {
  decltype(allocations_)::node_type freed;  // Destroyed after the lock is released: it may be the last of its device.
  const std::scoped_lock lock(mutex_);
  freed = allocations_.extract(reinterpret_cast<uintptr_t>(pointer));
}

TensorMemory::Place TensorMemory::find(const void* pointer, int64_t size) {
  const auto address = reinterpret_cast<uintptr_t>(pointer);
  if (const auto after = allocations_.upper_bound(address); after != allocations_.begin()) {
    auto& [start, allocation] = *std::prev(after);
    const int64_t room = allocation.buffer->size() - size;
    if (room >= 0 && address - start <= static_cast<uintptr_t>(room)) {
      return {allocation, static_cast<int64_t>(address - start)};
    }
  }
  fail("a tensor of ", size, " bytes is said to be on Vulkan device ", device_id_,
       ", but does not lie in memory from that device's allocator; it may have been freed");
}

TensorMemory::Range TensorMemory::for_reading(const void* pointer, int64_t size) {
  const std::scoped_lock lock(mutex_);
  const auto [allocation, offset] = find(pointer, size);
  return {allocation.device, {allocation.buffer, offset, size}, shadow_of(allocation.shadows, offset, size)};
}

TensorMemory::Range TensorMemory::for_writing(const void* pointer, int64_t size) {
  const std::scoped_lock lock(mutex_);
  const auto [allocation, offset] = find(pointer, size);
  drop_shadows(allocation.shadows, offset, size);
  return {allocation.device, {allocation.buffer, offset, size}, nullptr};
}

void TensorMemory::upload(void* to, const void* from, int64_t size) {
  const Range range = for_writing(to, size);
  const gpu::Ticket ticket = range.device->queue().upload(range.slice, from);
  // Imported memory has other readers and writers.
  const bool is_shared = range.slice.buffer->is_imported();
  if (size > kMostQueuedBytes || is_shared) RunScope::after_wait(range.device, ticket, {});
  if (size == 0 || size > kMostShadowBytes || is_shared) return;
  const auto* bytes = static_cast<const std::byte*>(from);
  auto shadow = std::make_shared<const std::vector<std::byte>>(bytes, bytes + size);
  const std::scoped_lock lock(mutex_);
  const auto [allocation, offset] = find(to, size);
  drop_shadows(allocation.shadows, offset, size);
  allocation.shadows.emplace(offset, std::move(shadow));
}

namespace {

void copy_on_devices(const TensorCopy& copy) {
  const auto from = copy.from_memory->for_reading(copy.from, copy.size);
  const auto to = copy.to_memory->for_writing(copy.to, copy.size);
  if (from.device == to.device) {
    RunScope::after_wait(to.device, to.device->queue().copy(to.slice, from.slice), {});
    return;
  }
  std::vector<std::byte> staging(static_cast<size_t>(copy.size));
  const gpu::Download download{from.slice, staging.data()};
  from.device->queue().download({&download, 1}, RunScope::spins());
  copy.to_memory->upload(copy.to, staging.data(), copy.size);
}

}  // namespace

void copy_tensors(std::span<const TensorCopy> copies) {
  gpu::refuse_if_forked();
  std::map<std::shared_ptr<gpu::Device>, std::vector<gpu::Download>> downloads;
  for (const TensorCopy& copy : copies) {
    if (copy.size == 0) continue;
    if (copy.from_memory == nullptr && copy.to_memory == nullptr) {
      std::memmove(copy.to, copy.from, static_cast<size_t>(copy.size));
    } else if (copy.from_memory == nullptr) {
      copy.to_memory->upload(copy.to, copy.from, copy.size);
    } else if (copy.to_memory != nullptr) {
      copy_on_devices(copy);
    } else {
      auto from = copy.from_memory->for_reading(copy.from, copy.size);
      downloads[from.device].push_back({std::move(from.slice), copy.to});
    }
  }
  for (const auto& [device, batch] : downloads) device->queue().download(batch, RunScope::spins());
  if (!downloads.empty()) RunScope::settle();
}

}  // namespace ortvk::runtime
