// Presents a device that has one type of memory, as lavapipe does, as AMD's drivers present an integrated GPU: 512 MiB
// of its own that the host cannot map, and host memory that is either write-combined or cached.
#include <array>
#include <cstdio>
#include <mutex>

#include "loader.h"

namespace {

constexpr VkDeviceSize kLocalBytes = VkDeviceSize{512} << 20U;
constexpr VkDeviceSize kHostBytes = VkDeviceSize{4} << 30U;
constexpr VkMemoryPropertyFlags kMapped = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
constexpr VkPhysicalDeviceMemoryProperties kMemory{
    3,
    {{VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0}, {kMapped, 1}, {kMapped | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, 1}},
    2,
    {{kLocalBytes, VK_MEMORY_HEAP_DEVICE_LOCAL_BIT}, {kHostBytes, 0}}};
constexpr uint32_t kAllTypes = 0b111;

struct Heaps {
  std::mutex mutex;
  std::array<VkDeviceSize, 2> used{};
  std::map<VkDeviceMemory, std::pair<uint32_t, VkDeviceSize>> allocations;
};

Heaps& heaps() {
  static auto* const kHeaps = new Heaps;
  return *kHeaps;
}

void get_properties(VkPhysicalDevice device, VkPhysicalDeviceProperties* properties) {
  STAND_IN_REAL(vkGetPhysicalDeviceProperties)(device, properties);
  properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
}

void get_memory(VkPhysicalDevice /*device*/, VkPhysicalDeviceMemoryProperties* memory) { *memory = kMemory; }

void get_memory_and_budget(VkPhysicalDevice /*device*/, VkPhysicalDeviceMemoryProperties2* memory) {
  memory->memoryProperties = kMemory;
  auto* budget = static_cast<VkPhysicalDeviceMemoryBudgetPropertiesEXT*>(memory->pNext);
  const std::scoped_lock lock(heaps().mutex);
  for (uint32_t heap = 0; heap < kMemory.memoryHeapCount && budget != nullptr; ++heap) {
    budget->heapBudget[heap] = kMemory.memoryHeaps[heap].size;
    budget->heapUsage[heap] = heaps().used.at(heap);
  }
}

void get_requirements(VkDevice device, const VkBufferMemoryRequirementsInfo2* info, VkMemoryRequirements2* needs) {
  STAND_IN_REAL(vkGetBufferMemoryRequirements2)(device, info, needs);
  needs->memoryRequirements.memoryTypeBits = kAllTypes;
}

VkResult allocate(VkDevice device, const VkMemoryAllocateInfo* given, const VkAllocationCallbacks* allocator,
                  VkDeviceMemory* memory) {
  const uint32_t heap = kMemory.memoryTypes[given->memoryTypeIndex].heapIndex;
  const std::scoped_lock lock(heaps().mutex);
  VkDeviceSize& used = heaps().used.at(heap);
  if (used + given->allocationSize > kMemory.memoryHeaps[heap].size) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  VkMemoryAllocateInfo info = *given;
  info.memoryTypeIndex = 0;
  const VkResult result = STAND_IN_REAL(vkAllocateMemory)(device, &info, allocator, memory);
  if (result != VK_SUCCESS) return result;
  used += info.allocationSize;
  heaps().allocations[*memory] = {heap, info.allocationSize};
  return result;
}

void release(VkDevice device, VkDeviceMemory memory, const VkAllocationCallbacks* allocator) {
  const std::scoped_lock lock(heaps().mutex);
  if (const auto entry = heaps().allocations.extract(memory))
    heaps().used.at(entry.mapped().first) -= entry.mapped().second;
  STAND_IN_REAL(vkFreeMemory)(device, memory, allocator);
}

/// Tells the test of each copy that the device makes.
void copy(VkCommandBuffer commands, VkBuffer from, VkBuffer to, uint32_t count, const VkBufferCopy* regions) {
  std::puts("copy");
  std::fflush(stdout);
  STAND_IN_REAL(vkCmdCopyBuffer)(commands, from, to, count, regions);
}

}  // namespace

const stand_in::Hooks& stand_in::hooks() {
  static const Hooks kHooks{STAND_IN_HOOK(vkGetPhysicalDeviceProperties, get_properties),
                            STAND_IN_HOOK(vkGetPhysicalDeviceMemoryProperties, get_memory),
                            STAND_IN_HOOK(vkGetPhysicalDeviceMemoryProperties2, get_memory_and_budget),
                            STAND_IN_HOOK(vkGetBufferMemoryRequirements2, get_requirements),
                            STAND_IN_HOOK(vkAllocateMemory, allocate),
                            STAND_IN_HOOK(vkFreeMemory, release),
                            STAND_IN_HOOK(vkCmdCopyBuffer, copy)};
  return kHooks;
}
