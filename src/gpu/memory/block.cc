#include "gpu/memory/block.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>
#include <vector>

#include "gpu/adapter/instance.h"

namespace ortvk::gpu {
namespace {

constexpr auto kAlignment = static_cast<uint64_t>(Buffer::kAlignment);

constexpr VkMemoryPropertyFlags kLocal = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
constexpr VkMemoryPropertyFlags kMapped = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
constexpr VkMemoryPropertyFlags kCached = VK_MEMORY_PROPERTY_HOST_CACHED_BIT;

/// What to ask for, the best first.
std::vector<VmaAllocationCreateInfo> memory_choices(Placement placement, const Capabilities& device) {
  std::vector<VmaAllocationCreateInfo> choices;
  const auto add = [&](VkMemoryPropertyFlags required, VkMemoryPropertyFlags preferred) {
    VmaAllocationCreateInfo& info = choices.emplace_back();
    info.flags = VMA_ALLOCATION_CREATE_DEDICATED_MEMORY_BIT;
    if ((required & kMapped) != 0) info.flags |= VMA_ALLOCATION_CREATE_MAPPED_BIT;
    // Past the budget, drivers page to host memory and everything crawls.
    if (placement <= Placement::kBoundary) info.flags |= VMA_ALLOCATION_CREATE_WITHIN_BUDGET_BIT;
    info.requiredFlags = required;
    info.preferredFlags = preferred;
  };
  switch (placement) {
    case Placement::kBoundary:
      add(kMapped | kCached, kLocal);
      [[fallthrough]];
    case Placement::kDevice:
      // The window through which the host sees device memory can fill up before the memory does.
      if (device.mappable_memory) add(kLocal | kMapped, 0);
      add(kLocal, 0);
      // What an integrated GPU calls its own is often a small part of the same memory.
      if (device.unified_memory) add(kMapped, 0);
      break;
    case Placement::kTable:
      add(kMapped, kLocal);
      break;
    case Placement::kUpload:  // Drivers list plain host memory before other mappable types.
      add(kMapped, 0);
      break;
    case Placement::kDownload:
      add(kMapped, kCached);
      break;
  }
  return choices;
}

VmaVirtualBlock create_ranges(int64_t capacity) {
  VmaVirtualBlockCreateInfo info{};
  info.size = static_cast<uint64_t>(capacity) / kAlignment;
  VmaVirtualBlock ranges = nullptr;
  check(vmaCreateVirtualBlock(&info, &ranges), "allocate memory");
  return ranges;
}

}  // namespace

Allocator::Allocator(std::shared_ptr<Context> context) : context_(std::move(context)) {
  const Instance& instance = Instance::get();
  VmaVulkanFunctions functions{};
  functions.vkGetInstanceProcAddr = instance.api().vkGetInstanceProcAddr;
  functions.vkGetDeviceProcAddr = instance.api().vkGetDeviceProcAddr;
  functions.vkAllocateMemory = context_->api.vkAllocateMemory;
  functions.vkFreeMemory = context_->api.vkFreeMemory;
  functions.vkMapMemory = context_->api.vkMapMemory;
  functions.vkCreateBuffer = context_->api.vkCreateBuffer;
  functions.vkDestroyBuffer = context_->api.vkDestroyBuffer;

  VmaAllocatorCreateInfo info{};
  info.flags = VMA_ALLOCATOR_CREATE_BUFFER_DEVICE_ADDRESS_BIT;
  if (context_->memory_budget) info.flags |= VMA_ALLOCATOR_CREATE_EXT_MEMORY_BUDGET_BIT;
  info.instance = instance.handle();
  info.physicalDevice = context_->physical_device;
  info.device = context_->device;
  info.vulkanApiVersion = VK_API_VERSION_1_2;
  info.pVulkanFunctions = &functions;
  context_->check(vmaCreateAllocator(&info, &handle_), "create the memory allocator");
}

Allocator::~Allocator() {
  if (context_->may_destroy()) vmaDestroyAllocator(handle_);
}

VmaBudget Allocator::budget(Placement placement) const {
  const Capabilities& device = context_->adapter.traits.capabilities;
  uint32_t type = 0;
  if (vmaFindMemoryTypeIndex(handle_, UINT32_MAX, &memory_choices(placement, device).back(), &type) != VK_SUCCESS) {
    return {};
  }
  const VkPhysicalDeviceMemoryProperties* memory = nullptr;
  vmaGetMemoryProperties(handle_, &memory);
  std::array<VmaBudget, VK_MAX_MEMORY_HEAPS> budgets{};
  vmaSetCurrentFrameIndex(handle_, 0);  // Asks the driver for the budget again.
  vmaGetHeapBudgets(handle_, budgets.data());
  if (!device.unified_memory) return budgets.at(memory->memoryTypes[type].heapIndex);
  VmaBudget all{};
  for (const VmaBudget& heap : budgets) {
    all.budget += heap.budget;
    all.usage += heap.usage;
  }
  return all;
}

int64_t Allocator::available_bytes(Placement placement) const {
  const VmaBudget heap = budget(placement);
  return static_cast<int64_t>(heap.budget - std::min(heap.usage, heap.budget));
}

Block::Block(const Allocator& allocator, Placement placement, int64_t capacity)
    : allocator_(allocator), capacity_(capacity), ranges_(create_ranges(capacity), vmaDestroyVirtualBlock) {
  Context& context = allocator.context();
  auto info = make<VkBufferCreateInfo>(VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO);
  info.size = static_cast<uint64_t>(capacity) + kAlignment;  // Vulkan promises no alignment of the address.
  info.usage = kBufferUsage;
  VmaAllocationInfo allocated{};
  const Capabilities& device = context.adapter.traits.capabilities;
  VkResult result = VK_ERROR_OUT_OF_DEVICE_MEMORY;
  for (const VmaAllocationCreateInfo& wanted : memory_choices(placement, device)) {
    const VkResult attempt = vmaCreateBuffer(allocator.handle(), &info, &wanted, &buffer_, &allocation_, &allocated);
    if (attempt != VK_ERROR_FEATURE_NOT_PRESENT) result = attempt;
    if (result == VK_SUCCESS) break;
  }
  context.check(result, "allocate memory");

  auto address_info = make<VkBufferDeviceAddressInfo>(VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO);
  address_info.buffer = buffer_;
  address_ = context.api.vkGetBufferDeviceAddress(context.device, &address_info);
  host_ = static_cast<std::byte*>(allocated.pMappedData);
  VkMemoryPropertyFlags properties = 0;
  vmaGetMemoryTypeProperties(allocator.handle(), allocated.memoryType, &properties);
  readable_ = host_ != nullptr && device.unified_memory && (properties & kCached) != 0;

  Tally& tally = context.tally;
  ++tally.allocations;
  const int64_t now = tally.bytes += capacity;
  int64_t peak = tally.peak_bytes;
  while (peak < now && !tally.peak_bytes.compare_exchange_weak(peak, now)) {
  }
}

Block::~Block() {
  allocator_.context().tally.bytes -= capacity_;
  if (allocator_.context().may_destroy()) vmaDestroyBuffer(allocator_.handle(), buffer_, allocation_);
}

std::optional<Buffer::Range> Block::take(int64_t bytes) {
  VmaVirtualAllocationCreateInfo info{};
  info.size = static_cast<uint64_t>(bytes) / kAlignment;
  VmaVirtualAllocation handle = VK_NULL_HANDLE;
  VkDeviceSize unit = 0;
  if (vmaVirtualAllocate(ranges_.get(), &info, &handle, &unit) != VK_SUCCESS) return std::nullopt;
  ++live_ranges_;
  const uint64_t offset = ((kAlignment - (address_ % kAlignment)) % kAlignment) + (unit * kAlignment);
  return Buffer::Range{this,
                       std::bit_cast<uint64_t>(handle),
                       std::bit_cast<uint64_t>(buffer_),
                       static_cast<int64_t>(offset),
                       address_ + offset,
                       host_ == nullptr ? nullptr : host_ + offset,
                       readable_};
}

void Block::give_back(const Buffer::Range& range) {
  vmaVirtualFree(ranges_.get(), std::bit_cast<VmaVirtualAllocation>(range.handle));
  --live_ranges_;
}

}  // namespace ortvk::gpu
