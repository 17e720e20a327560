// Offers the machine's Vulkan devices to the runtime under one provider name.
#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "gpu/adapter/adapter.h"
#include "gpu/device.h"
#include "gpu/os.h"
#include "ir/error.h"
#include "provider/device_memory.h"
#include "provider/execution_provider.h"
#include "provider/interop.h"
#include "provider/ort.h"

namespace ortvk::provider {
namespace {

/// Where the runtime keeps the tensors that it passes to the provider.
enum class Residence : uint8_t { kDevice, kHost };

class Factory : public OrtEpFactory, public RuntimeBound {
 public:
  explicit Factory(Residence residence);

 private:
  void set_identity_callbacks();
  void set_memory_callbacks();
  [[nodiscard]] const char* name() const;
  size_t offer_devices(std::span<OrtEpDevice*> offers);

  Residence residence_;
  // The offers refer to these for as long as the library is registered.
  std::vector<Owned<OrtHardwareDevice>> hardware_;
  std::vector<Owned<OrtMemoryInfo>> memories_;
};

const char* vendor_name(uint32_t pci_vendor) {
  static const std::map<uint32_t, const char*> kNames = {{gpu::kVendorAmd, "AMD"},
                                                         {gpu::kVendorApple, "Apple"},
                                                         {gpu::kVendorIntel, "Intel"},
                                                         {gpu::kVendorNvidia, "NVIDIA"},
                                                         {0x13B5, "Arm"},
                                                         {0x1414, "Microsoft"},
                                                         {0x5143, "Qualcomm"},
                                                         {0x10005, "Mesa"}};
  const auto found = kNames.find(pci_vendor);
  return found != kNames.end() ? found->second : "Unknown";
}

Owned<OrtKeyValuePairs> metadata_of(const gpu::Adapter& adapter) {
  return to_pairs({
      // The runtime's own keys. Its device policies sort by the second.
      {"Description", adapter.name},
      {"Discrete", adapter.type == gpu::DeviceType::kDiscrete ? "1" : "0"},

      {"type", to_string(adapter.type)},
      {"driver", adapter.driver},
      {"api_version", adapter.api_version},
      {"uuid", adapter.uuid},
      {"luid", adapter.luid},
      {"pci_address", adapter.pci_address},
      {"pci_vendor_id", cat(adapter.vendor_id)},
      {"pci_device_id", cat(adapter.device_id)},
      {"memory_bytes", cat(adapter.memory_bytes)},
  });
}

Factory::Factory(Residence residence) : OrtEpFactory{}, residence_(residence) {
  ort_version_supported = ORT_API_VERSION;
  set_identity_callbacks();
  set_memory_callbacks();
  GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const*, size_t, OrtEpDevice** offers,
                           size_t most, size_t* count) noexcept {
    *count = 0;
    return with_status<Factory>(self, [&](Factory& factory) { *count = factory.offer_devices({offers, most}); });
  };
  // A session runs on one device. Of several, the runtime allocates on the first.
  CreateEp = [](OrtEpFactory* self, const OrtHardwareDevice* const* devices, const OrtKeyValuePairs* const*,
                size_t count, const OrtSessionOptions* options, const OrtLogger* logger, OrtEp** provider) noexcept {
    return with_status<Factory>(self, [&](const Factory& factory) {
      if (count == 0) fail("the Vulkan provider was given no device");
      const auto device_id = static_cast<int>(api().HardwareDevice_DeviceId(devices[0]));
      *provider = new ExecutionProvider(factory.name(), device_id, options, *logger);
    });
  };
  ReleaseEp = [](OrtEpFactory* self, OrtEp* provider) noexcept {
    static_cast<Factory*>(self)->enter();
    delete static_cast<ExecutionProvider*>(provider);
  };
}

void Factory::set_identity_callbacks() {
  GetName = [](const OrtEpFactory* self) noexcept { return static_cast<const Factory*>(self)->name(); };
  GetVendor = [](const OrtEpFactory*) noexcept { return "onnxruntime-ep-vulkan"; };
  GetVendorId = [](const OrtEpFactory*) noexcept { return kVendorId; };
  GetVersion = [](const OrtEpFactory*) noexcept { return ORTVK_VERSION; };
}

void Factory::set_memory_callbacks() {
  CreateAllocator = [](OrtEpFactory* self, const OrtMemoryInfo* info, const OrtKeyValuePairs*,
                       OrtAllocator** allocator) noexcept {
    *allocator = nullptr;
    return with_status<Factory>(self, [&](const Factory&) {
      if (info != nullptr) *allocator = new Allocator(get<int>(api().MemoryInfoGetId, info));
    });
  };
  ReleaseAllocator = [](OrtEpFactory* self, OrtAllocator* allocator) noexcept {
    static_cast<Factory*>(self)->enter();
    delete static_cast<Allocator*>(allocator);
  };
  CreateDataTransfer = [](OrtEpFactory* self, OrtDataTransferImpl** transfer) noexcept {
    *transfer = nullptr;
    return with_status<Factory>(self, [&](const Factory& factory) {
      if (factory.residence_ == Residence::kDevice) *transfer = make_data_transfer();
    });
  };
  IsStreamAware = [](const OrtEpFactory* self) noexcept {
    return static_cast<const Factory*>(self)->residence_ == Residence::kDevice;
  };
  CreateSyncStreamForDevice = [](OrtEpFactory* self, const OrtMemoryDevice*, const OrtKeyValuePairs*,
                                 OrtSyncStreamImpl** stream) noexcept {
    return with_status<Factory>(self, [&](const Factory&) { *stream = make_stream(); });
  };
  CreateExternalResourceImporterForDevice = [](OrtEpFactory* self, const OrtEpDevice* device,
                                               OrtExternalResourceImporterImpl** importer) noexcept {
    *importer = nullptr;
    return with_status<Factory>(self, [&](const Factory& factory) {
      const auto device_id = static_cast<int>(api().HardwareDevice_DeviceId(api().EpDevice_Device(device)));
      if (factory.residence_ == Residence::kDevice) *importer = make_importer(device, device_id);
    });
  };
}

const char* Factory::name() const {
  return residence_ == Residence::kDevice ? "VulkanExecutionProvider" : "VulkanHostExecutionProvider";
}

/// The hardware that the runtime discovers is ignored: it misses GPUs in virtual machines, and has no order.
size_t Factory::offer_devices(std::span<OrtEpDevice*> offers) {
  size_t count = 0;
  for (const gpu::Adapter& adapter : gpu::adapters().adapters) {
    if (!adapter.id || count == offers.size()) break;
    const auto metadata = metadata_of(adapter);
    const auto type =
        adapter.type == gpu::DeviceType::kAccelerator ? OrtHardwareDeviceType_NPU : OrtHardwareDeviceType_GPU;
    // The runtime matches the device_id option against this id, and Python names a memory by this vendor and id.
    const auto& hardware = hardware_.emplace_back(
        get<OrtHardwareDevice*>(ep_api().CreateHardwareDevice, type, kVendorId, static_cast<uint32_t>(*adapter.id),
                                vendor_name(adapter.vendor_id), metadata.get()));
    auto* offer = get<OrtEpDevice*>(ep_api().CreateEpDevice, this, hardware.get(), metadata.get(), nullptr);
    offers[count++] = offer;
    if (residence_ == Residence::kDevice) {
      check(ep_api().EpDevice_AddAllocatorInfo(offer, memories_.emplace_back(make_memory_info(*adapter.id)).get()));
    }
  }
  return count;
}

}  // namespace
}  // namespace ortvk::provider

using ortvk::provider::Factory;
using ortvk::provider::Residence;

// The two functions that ONNX Runtime looks up in a plugin library.
extern "C" {

OrtStatus* CreateEpFactories(const char* /*registered_name*/, const OrtApiBase* base, const OrtLogger* /*logger*/,
                             OrtEpFactory** factories, size_t most, size_t* count) noexcept {
  *count = 0;
  ortvk::gpu::stay_loaded();
  const OrtApi* api = base->GetApi(ORT_API_VERSION);
  if (api == nullptr) {
    // A build against the system's headers needs a runtime as new as they are.
    const std::string message =
        ortvk::cat("the Vulkan provider needs ONNX Runtime 1.", std::max(26, ORT_API_VERSION), " or newer");
    return base->GetApi(1)->CreateStatus(ORT_FAIL, message.c_str());
  }
  ortvk::provider::set_api(*api, base->GetVersionString());
  return ortvk::provider::with_status([&] {
    if (most < 2) ortvk::fail("the Vulkan provider needs room for two factories");
    // The device's comes first, so that the runtime's PREFER_GPU policy picks it.
    auto device = std::make_unique<Factory>(Residence::kDevice);
    auto host = std::make_unique<Factory>(Residence::kHost);
    factories[0] = device.release();
    factories[1] = host.release();
    *count = 2;
  });
}

OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) noexcept {
  static_cast<Factory*>(factory)->enter();
  return ortvk::provider::with_status([&] {
    delete static_cast<Factory*>(factory);
    ortvk::gpu::Device::close_unused();
  });
}
}
