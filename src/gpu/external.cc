#include "gpu/external.h"

#include <array>
#include <bit>
#include <optional>
#include <utility>

#include "gpu/adapter/instance.h"
#include "gpu/memory/block.h"
#include "gpu/os.h"
#include "ir/error.h"

namespace ortvk::gpu {
namespace {

constexpr VkSemaphoreTypeCreateInfo kTimeline{VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO, nullptr,
                                              VK_SEMAPHORE_TYPE_TIMELINE, 0};

// By `Foreign`.
constexpr std::array kMemoryTypes{
    VK_EXTERNAL_MEMORY_HANDLE_TYPE_D3D12_RESOURCE_BIT, VK_EXTERNAL_MEMORY_HANDLE_TYPE_D3D12_HEAP_BIT,
    VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_WIN32_BIT, VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT};
constexpr std::array kSemaphoreTypes{
    VK_EXTERNAL_SEMAPHORE_HANDLE_TYPE_D3D12_FENCE_BIT, VK_EXTERNAL_SEMAPHORE_HANDLE_TYPE_D3D12_FENCE_BIT,
    VK_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_WIN32_BIT, VK_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_FD_BIT};

// Vulkan declares these three only beside Windows' own headers.
struct Win32MemoryImport {
  VkStructureType type = VK_STRUCTURE_TYPE_IMPORT_MEMORY_WIN32_HANDLE_INFO_KHR;
  const void* next = nullptr;
  VkExternalMemoryHandleTypeFlagBits handle_type;
  void* handle = nullptr;
  const void* name = nullptr;
};
struct Win32MemoryProperties {
  VkStructureType type = VK_STRUCTURE_TYPE_MEMORY_WIN32_HANDLE_PROPERTIES_KHR;
  void* next = nullptr;
  uint32_t memory_types = 0;
};
struct Win32SemaphoreImport {
  VkStructureType type = VK_STRUCTURE_TYPE_IMPORT_SEMAPHORE_WIN32_HANDLE_INFO_KHR;
  const void* next = nullptr;
  VkSemaphore semaphore = VK_NULL_HANDLE;
  VkSemaphoreImportFlags flags = 0;
  VkExternalSemaphoreHandleTypeFlagBits handle_type;
  void* handle = nullptr;
  const void* name = nullptr;
};

/// Null if the device lacks its extension.
PFN_vkVoidFunction function_named(const Context& context, const char* name) {
  return Instance::get().api().vkGetDeviceProcAddr(context.device, name);
}

template <class... Arguments>
VkResult call(const Context& context, const char* name, Arguments... arguments) {
  return reinterpret_cast<VkResult(VKAPI_PTR*)(VkDevice, Arguments...)>(function_named(context, name))(context.device,
                                                                                                       arguments...);
}

const char* semaphore_importer(Foreign kind) {
  return kind == Foreign::kVulkanDescriptor ? "vkImportSemaphoreFdKHR" : "vkImportSemaphoreWin32HandleKHR";
}

/// A copy of the caller's descriptor, since Vulkan keeps the one that it imports.
class Descriptor {
 public:
  explicit Descriptor(void* handle) : number_(duplicate_descriptor(static_cast<int>(std::bit_cast<intptr_t>(handle)))) {
    if (number_ < 0) fail("the handle ", std::bit_cast<intptr_t>(handle), " is not an open file descriptor");
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) close_descriptor(number_);
  }

  [[nodiscard]] int get() const { return number_; }
  void give_up() { number_ = -1; }

 private:
  int number_;
};

struct ImportedMemory {
  std::shared_ptr<Context> context;
  std::optional<OwnedMemory> memory;
  std::optional<OwnedBuffer> buffer;
};

uint32_t first_local_type(const Context& context, uint32_t allowed) {
  VkPhysicalDeviceMemoryProperties memory{};
  Instance::get().api().vkGetPhysicalDeviceMemoryProperties(context.physical_device, &memory);
  for (uint32_t type = 0; type < memory.memoryTypeCount; ++type) {
    const bool is_local = (memory.memoryTypes[type].propertyFlags & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT) != 0;
    if (is_local && (allowed >> type & 1U) != 0) return type;
  }
  fail("the memory is not local to ", context.adapter.name);
}

}  // namespace

bool can_import_memory(const Context& context, Foreign kind) {
  if (function_named(context, kind == Foreign::kVulkanDescriptor ? "vkGetMemoryFdKHR" : "vkGetMemoryWin32HandleKHR") ==
      nullptr) {
    return false;
  }
  auto asked = make<VkPhysicalDeviceExternalBufferInfo>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_BUFFER_INFO);
  asked.usage = kBufferUsage;
  asked.handleType = kMemoryTypes.at(static_cast<size_t>(kind));
  auto answer = make<VkExternalBufferProperties>(VK_STRUCTURE_TYPE_EXTERNAL_BUFFER_PROPERTIES);
  Instance::get().api().vkGetPhysicalDeviceExternalBufferProperties(context.physical_device, &asked, &answer);
  return (answer.externalMemoryProperties.externalMemoryFeatures & VK_EXTERNAL_MEMORY_FEATURE_IMPORTABLE_BIT) != 0;
}

std::shared_ptr<Buffer> import_memory(const std::shared_ptr<Context>& context, Foreign kind, void* handle,
                                      int64_t size) {
  if (!can_import_memory(*context, kind)) fail(context->adapter.name, " cannot import memory by that kind of handle");
  const int64_t most = context->adapter.traits.capabilities.max_allocation;
  if (size <= 0 || size > most) fail("imported memory must have from 1 to ", most, " bytes, and not ", size);
  const VkExternalMemoryHandleTypeFlagBits handle_type = kMemoryTypes.at(static_cast<size_t>(kind));
  const auto imported = std::make_shared<ImportedMemory>();
  imported->context = context;

  auto external = make<VkExternalMemoryBufferCreateInfo>(VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO);
  external.handleTypes = handle_type;
  auto buffer_info = make<VkBufferCreateInfo>(VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO);
  buffer_info.pNext = &external;
  buffer_info.size = static_cast<uint64_t>(size);
  buffer_info.usage = kBufferUsage;
  VkBuffer buffer = imported->buffer.emplace(*context, buffer_info, "create a buffer for imported memory").get();
  VkMemoryRequirements needs{};
  context->api.vkGetBufferMemoryRequirements(context->device, buffer, &needs);
  if (needs.size > buffer_info.size)
    fail("imported memory of ", size, " bytes is not a whole allocation, which has at least ", needs.size);
  if (kind == Foreign::kD3d12Resource || kind == Foreign::kD3d12Heap) {
    Win32MemoryProperties properties;
    context->check(call(*context, "vkGetMemoryWin32HandlePropertiesKHR", handle_type, handle, &properties),
                   "read the handle");
    needs.memoryTypeBits &= properties.memory_types;
  }

  auto info = make<VkMemoryAllocateInfo>(VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO);
  info.allocationSize = buffer_info.size;
  info.memoryTypeIndex = first_local_type(*context, needs.memoryTypeBits);
  const Win32MemoryImport by_handle{.handle_type = handle_type, .handle = handle};
  VkImportMemoryFdInfoKHR by_descriptor{.handleType = handle_type};
  std::optional<Descriptor> descriptor;
  if (kind == Foreign::kVulkanDescriptor) {
    by_descriptor.fd = descriptor.emplace(handle).get();
    link(info, by_descriptor, VK_STRUCTURE_TYPE_IMPORT_MEMORY_FD_INFO_KHR);
  } else {
    info.pNext = &by_handle;
  }
  VkMemoryAllocateFlagsInfo flags{.flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  link(info, flags, VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO);
  VkMemoryDedicatedAllocateInfo dedicated{.buffer = buffer};
  if (kind == Foreign::kD3d12Resource) link(info, dedicated, VK_STRUCTURE_TYPE_MEMORY_DEDICATED_ALLOCATE_INFO);
  VkDeviceMemory memory = imported->memory.emplace(*context, info, "import the memory").get();
  if (descriptor) descriptor->give_up();
  context->check(context->api.vkBindBufferMemory(context->device, buffer, memory, 0), "bind imported memory");

  auto address_info = make<VkBufferDeviceAddressInfo>(VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO);
  address_info.buffer = buffer;
  const Buffer::Range range{.vulkan_buffer = std::bit_cast<uint64_t>(buffer),
                            .address = context->api.vkGetBufferDeviceAddress(context->device, &address_info)};
  return std::make_shared<Buffer>(imported, range, size);
}

Semaphore::Semaphore(std::shared_ptr<Context> context)
    : context_(std::move(context)),
      semaphore_(*context_, VkSemaphoreCreateInfo{VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &kTimeline, 0},
                 "create a semaphore") {}

Semaphore::Semaphore(std::shared_ptr<Context> context, Foreign kind, void* handle) : Semaphore(std::move(context)) {
  if (!can_import(*context_, kind)) fail(context_->adapter.name, " cannot import a semaphore by that kind of handle");
  const VkExternalSemaphoreHandleTypeFlagBits handle_type = kSemaphoreTypes.at(static_cast<size_t>(kind));
  if (kind != Foreign::kVulkanDescriptor) {
    const Win32SemaphoreImport info{.semaphore = get(), .handle_type = handle_type, .handle = handle};
    context_->check(call(*context_, semaphore_importer(kind), &info), "import the semaphore");
    return;
  }
  Descriptor descriptor(handle);
  const VkImportSemaphoreFdInfoKHR info{
      VK_STRUCTURE_TYPE_IMPORT_SEMAPHORE_FD_INFO_KHR, nullptr, get(), 0, handle_type, descriptor.get()};
  context_->check(call(*context_, semaphore_importer(kind), &info), "import the semaphore");
  descriptor.give_up();
}

bool Semaphore::can_import(const Context& context, Foreign kind) {
  if (function_named(context, semaphore_importer(kind)) == nullptr) return false;
  const VkPhysicalDeviceExternalSemaphoreInfo asked{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_SEMAPHORE_INFO,
                                                    &kTimeline, kSemaphoreTypes.at(static_cast<size_t>(kind))};
  auto answer = make<VkExternalSemaphoreProperties>(VK_STRUCTURE_TYPE_EXTERNAL_SEMAPHORE_PROPERTIES);
  Instance::get().api().vkGetPhysicalDeviceExternalSemaphoreProperties(context.physical_device, &asked, &answer);
  return (answer.externalSemaphoreFeatures & VK_EXTERNAL_SEMAPHORE_FEATURE_IMPORTABLE_BIT) != 0;
}

}  // namespace ortvk::gpu
