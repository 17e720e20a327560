#include "gpu/api.h"

#include <algorithm>
#include <string>

#include "gpu/memory/buffer.h"
#include "ir/error.h"

namespace ortvk::gpu {
namespace {

std::string describe(VkResult result) {
  switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY:
      return "out of host memory";
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
      return "out of device memory";
    case VK_ERROR_TOO_MANY_OBJECTS:
      return "too many objects";
    case VK_ERROR_MEMORY_MAP_FAILED:
      return "the memory could not be mapped";
    case VK_ERROR_INITIALIZATION_FAILED:
      return "the driver failed to initialise";
    case VK_ERROR_DEVICE_LOST:
      return "the device was lost, through a driver reset or a fault. Create a new InferenceSession to go on";
    case VK_ERROR_LAYER_NOT_PRESENT:
      return "a layer that the environment asks for is missing";
    case VK_ERROR_EXTENSION_NOT_PRESENT:
      return "an extension is missing";
    case VK_ERROR_FEATURE_NOT_PRESENT:
      return "a feature is missing";
    case VK_ERROR_INCOMPATIBLE_DRIVER:
      return "no driver was found. Install your GPU's Vulkan driver (mesa-vulkan-drivers for AMD and Intel on Linux; "
             "in a container, NVIDIA's needs NVIDIA_DRIVER_CAPABILITIES=all)";
    default:
      return cat("VkResult ", static_cast<int>(result));
  }
}

}  // namespace

void check(VkResult result, std::string_view action) {
  if (result >= VK_SUCCESS) return;
  const std::string message = cat("Vulkan could not ", action, ": ", describe(result), '.');
  if (result == VK_ERROR_OUT_OF_HOST_MEMORY || result == VK_ERROR_OUT_OF_DEVICE_MEMORY ||
      result == VK_ERROR_TOO_MANY_OBJECTS) {
    throw OutOfMemory(message);
  }
  throw Error(message);
}

bool has_extension(const std::vector<VkExtensionProperties>& extensions, std::string_view name) {
  return std::ranges::any_of(extensions, [&](const auto& extension) { return name == extension.extensionName; });
}

}  // namespace ortvk::gpu
