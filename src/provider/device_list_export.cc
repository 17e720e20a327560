// The one function of the small library through which Python lists devices without ONNX Runtime.
#include <nlohmann/json.hpp>

#include "gpu/adapter/adapter.h"

namespace ortvk::provider {
namespace {

using Json = nlohmann::ordered_json;

Json describe(const gpu::Adapter& adapter) {
  return {{"id", adapter.id ? Json(*adapter.id) : Json()},
          {"name", adapter.name},
          {"pci_vendor_id", adapter.vendor_id},
          {"pci_device_id", adapter.device_id},
          {"type", to_string(adapter.type)},
          {"driver", adapter.driver},
          {"api_version", adapter.api_version},
          {"uuid", adapter.uuid},
          {"luid", adapter.luid},
          {"pci_address", adapter.pci_address},
          {"memory_bytes", adapter.memory_bytes},
          {"matrices", adapter.traits.capabilities.matrix.has_value()},
          {"float16", adapter.traits.capabilities.float16},
          {"float64", adapter.traits.capabilities.float64},
          {"unusable_reason", adapter.unusable_reason}};
}

std::string list_devices() {
  Json list = {{"problem", ""}, {"devices", Json::array()}};
  try {
    list["problem"] = gpu::adapters().problem;
    for (const gpu::Adapter& adapter : gpu::adapters().adapters) list["devices"].push_back(describe(adapter));
  } catch (const std::exception& error) {
    list["problem"] = error.what();
  }
  return list.dump(-1, ' ', true, Json::error_handler_t::replace);
}

}  // namespace
}  // namespace ortvk::provider

/// The text lasts as long as the library.
extern "C" const char* ort_vulkan_devices_json() {
  static const std::string kText = ortvk::provider::list_devices();
  return kText.c_str();
}
