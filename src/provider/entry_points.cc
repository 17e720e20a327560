// The two functions that ONNX Runtime looks up in a plugin library.
#include <algorithm>
#include <memory>
#include <string>

#include "gpu/device.h"
#include "gpu/os.h"
#include "ir/error.h"
#include "provider/factory.h"

using ortvk::provider::Factory;
using ortvk::provider::Residence;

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
  return ortvk::provider::guarded([&] {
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
  return ortvk::provider::guarded([&] {
    delete static_cast<Factory*>(factory);
    ortvk::gpu::Device::close_unused();
  });
}
}
