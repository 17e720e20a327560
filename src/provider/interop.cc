#include "provider/interop.h"

#include <array>
#include <cstring>
#include <memory>
#include <optional>
#include <utility>

#include "gpu/device.h"
#include "gpu/external.h"
#include "ir/error.h"
#include "provider/device_memory.h"
#include "runtime/memory/tensor_memory.h"

namespace ortvk::provider {
namespace {

using gpu::Foreign;

// By the runtime's numbers for them, of which the headers of 1.24 lack those for Vulkan.
constexpr std::array kMemoryKinds{Foreign::kD3d12Resource, Foreign::kD3d12Heap, Foreign::kVulkanWin32,
                                  Foreign::kVulkanDescriptor};
constexpr std::array kSemaphoreKinds{Foreign::kD3d12Resource, Foreign::kVulkanWin32, Foreign::kVulkanDescriptor};

/// The number may lie outside its enumeration, as far as the compiler knows.
template <class Enumeration, size_t Count>
std::optional<Foreign> kind_of(const Enumeration& type, const std::array<Foreign, Count>& kinds) {
  uint32_t number = 0;
  static_assert(sizeof type == sizeof number);
  std::memcpy(&number, &type, sizeof number);
  return number < Count ? std::optional(kinds.at(number)) : std::nullopt;
}

Foreign known(std::optional<Foreign> kind) {
  if (!kind) fail("the Vulkan provider does not know that kind of handle");
  return *kind;
}

struct Memory : OrtExternalMemoryHandle {
  std::shared_ptr<runtime::TensorMemory> tensors;
  void* start = nullptr;

  Memory() : OrtExternalMemoryHandle{} {}
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory() {
    if (start != nullptr) tensors->free(start);
  }
};

struct Semaphore : OrtExternalSemaphoreHandle {
  std::shared_ptr<gpu::Device> device;
  std::shared_ptr<gpu::Semaphore> semaphore;
};

class Importer : public OrtExternalResourceImporterImpl, public RuntimeBound {
 public:
  Importer(const OrtEpDevice* offer, int device_id)
      : OrtExternalResourceImporterImpl{}, offer_(offer), device_id_(device_id), device_(gpu::Device::open(device_id)) {
    ort_version_supported = ORT_API_VERSION;
    Release = [](Base* self) noexcept { delete static_cast<Importer*>(self); };
    set_memory_callbacks();
    set_semaphore_callbacks();
  }

 private:
  using Base = OrtExternalResourceImporterImpl;

  void set_memory_callbacks() {
    CanImportMemory = [](const Base* self, OrtExternalMemoryHandleType type) noexcept {
      const auto kind = kind_of(type, kMemoryKinds);
      return kind && can_import_memory(static_cast<const Importer*>(self)->device_->context(), *kind);
    };
    ImportMemory = [](Base* self, const OrtExternalMemoryDescriptor* given, OrtExternalMemoryHandle** handle) noexcept {
      return with_status<Importer>(self,
                                   [&](Importer& importer) { *handle = importer.import_memory(*given).release(); });
    };
    ReleaseMemory = [](Base*, OrtExternalMemoryHandle* handle) noexcept { handle->Release(handle); };
    CreateTensorFromMemory = [](Base* self, const OrtExternalMemoryHandle* handle,
                                const OrtExternalTensorDescriptor* tensor, OrtValue** value) noexcept {
      return with_status<Importer>(self, [&](const Importer& importer) {
        *value = importer.view(static_cast<const Memory&>(*handle), *tensor);
      });
    };
  }

  void set_semaphore_callbacks() {
    CanImportSemaphore = [](const Base* self, OrtExternalSemaphoreType type) noexcept {
      const auto kind = kind_of(type, kSemaphoreKinds);
      return kind && gpu::Semaphore::can_import(static_cast<const Importer*>(self)->device_->context(), *kind);
    };
    ImportSemaphore = [](Base* self, const OrtExternalSemaphoreDescriptor* given,
                         OrtExternalSemaphoreHandle** handle) noexcept {
      return with_status<Importer>(self, [&](const Importer& importer) {
        auto semaphore = std::make_shared<gpu::Semaphore>(
            importer.device_->shared_context(), known(kind_of(given->type, kSemaphoreKinds)), given->native_handle);
        const auto release = [](OrtExternalSemaphoreHandle* each) noexcept { delete static_cast<Semaphore*>(each); };
        *handle =
            new Semaphore{{ORT_API_VERSION, importer.offer_, *given, release}, importer.device_, std::move(semaphore)};
      });
    };
    ReleaseSemaphore = [](Base*, OrtExternalSemaphoreHandle* handle) noexcept { handle->Release(handle); };
    WaitSemaphore = [](Base* self, OrtExternalSemaphoreHandle* handle, OrtSyncStream*, uint64_t value) noexcept {
      const auto& own = static_cast<const Semaphore&>(*handle);
      return with_status<Importer>(self, [&](const Importer&) { own.device->queue().wait_for(own.semaphore, value); });
    };
    SignalSemaphore = [](Base* self, OrtExternalSemaphoreHandle* handle, OrtSyncStream*, uint64_t value) noexcept {
      const auto& own = static_cast<const Semaphore&>(*handle);
      return with_status<Importer>(self, [&](const Importer&) { own.device->queue().signal(own.semaphore, value); });
    };
  }

  std::unique_ptr<Memory> import_memory(const OrtExternalMemoryDescriptor& given) {
    if (given.offset_bytes > given.size_bytes)
      fail("the offset ", given.offset_bytes, " lies beyond the memory's ", given.size_bytes, " bytes");
    auto buffer = gpu::import_memory(device_->shared_context(), known(kind_of(given.handle_type, kMemoryKinds)),
                                     given.native_handle, static_cast<int64_t>(given.size_bytes));
    auto memory = std::make_unique<Memory>();
    memory->version = ORT_API_VERSION;
    memory->ep_device = offer_;
    memory->descriptor = given;
    memory->Release = [](OrtExternalMemoryHandle* handle) noexcept { delete static_cast<Memory*>(handle); };
    memory->tensors = runtime::TensorMemory::of(device_id_);
    memory->start = memory->tensors->adopt(device_, std::move(buffer));
    return memory;
  }

  [[nodiscard]] OrtValue* view(const Memory& memory, const OrtExternalTensorDescriptor& tensor) const {
    const size_t room = memory.descriptor.size_bytes - memory.descriptor.offset_bytes;
    if (tensor.offset_bytes > room)
      fail("the offset ", tensor.offset_bytes, " lies beyond the memory's ", room, " bytes");
    void* data = static_cast<std::byte*>(memory.start) + memory.descriptor.offset_bytes + tensor.offset_bytes;
    // The runtime checks that the tensor fits.
    return get<OrtValue*>(api().CreateTensorWithDataAsOrtValue, make_memory_info(device_id_).get(), data,
                          room - tensor.offset_bytes, tensor.shape, tensor.rank, tensor.element_type);
  }

  const OrtEpDevice* offer_;
  int device_id_;
  std::shared_ptr<gpu::Device> device_;
};

/// Copies to the host have ended when they return, so there is never anything to wait for.
OrtSyncNotificationImpl* notification() {
  static OrtSyncNotificationImpl only{
      ORT_API_VERSION, [](OrtSyncNotificationImpl*) noexcept {},
      [](OrtSyncNotificationImpl*) noexcept -> OrtStatus* { return nullptr; },
      [](OrtSyncNotificationImpl*, OrtSyncStream*) noexcept -> OrtStatus* { return nullptr; },
      [](OrtSyncNotificationImpl*) noexcept -> OrtStatus* { return nullptr; }};
  return &only;
}

}  // namespace

OrtExternalResourceImporterImpl* make_importer(const OrtEpDevice* device, int device_id) {
  return new Importer(device, device_id);
}

OrtSyncStreamImpl* make_stream() {
  const auto nothing = [](OrtSyncStreamImpl*) noexcept -> OrtStatus* { return nullptr; };
  return new OrtSyncStreamImpl{ORT_API_VERSION,
                               [](OrtSyncStreamImpl* self) noexcept { delete self; },
                               [](OrtSyncStreamImpl* self) noexcept -> void* { return self; },
                               [](OrtSyncStreamImpl*, OrtSyncNotificationImpl** made) noexcept -> OrtStatus* {
                                 *made = notification();
                                 return nullptr;
                               },
                               nothing,
                               nothing};
}

}  // namespace ortvk::provider
