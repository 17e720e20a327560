// The common part of libraries that stand in for the Vulkan loader, as ORT_VULKAN_LOADER, and change a few functions.
#pragma once

#define VK_NO_PROTOTYPES
#include <dlfcn.h>
#include <vulkan/vulkan_core.h>

#include <cstdlib>
#include <map>
#include <string_view>

namespace stand_in {

using Hooks = std::map<std::string_view, PFN_vkVoidFunction>;

/// Each library defines its own. A function is replaced only where the driver has it.
const Hooks& hooks();

inline VkInstance& latest_instance() {
  static VkInstance instance = VK_NULL_HANDLE;
  return instance;
}

inline PFN_vkVoidFunction from_loader(VkInstance instance, const char* name) {
  static void* const kLookUp = dlsym(dlopen("libvulkan.so.1", RTLD_NOW), "vkGetInstanceProcAddr");
  if (kLookUp == nullptr) std::abort();
  return reinterpret_cast<PFN_vkGetInstanceProcAddr>(kLookUp)(instance, name);
}

#define STAND_IN_REAL(name) reinterpret_cast<PFN_##name>(stand_in::from_loader(stand_in::latest_instance(), #name))
#define STAND_IN_HOOK(name, function) {#name, reinterpret_cast<PFN_vkVoidFunction>(PFN_##name{function})}

inline PFN_vkVoidFunction hooked(std::string_view name, PFN_vkVoidFunction real) {
  const auto found = hooks().find(name);
  return real == nullptr || found == hooks().end() ? real : found->second;
}

inline PFN_vkVoidFunction for_device(VkDevice device, const char* name) {
  return hooked(name, STAND_IN_REAL(vkGetDeviceProcAddr)(device, name));
}

}  // namespace stand_in

// NOLINTNEXTLINE(misc-definitions-in-headers, readability-identifier-naming): each library has one source file.
extern "C" __attribute__((visibility("default"))) PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance,
                                                                                           const char* name) {
  if (instance != VK_NULL_HANDLE) stand_in::latest_instance() = instance;
  if (std::string_view(name) == "vkGetDeviceProcAddr")
    return reinterpret_cast<PFN_vkVoidFunction>(stand_in::for_device);
  return stand_in::hooked(name, stand_in::from_loader(instance, name));
}
