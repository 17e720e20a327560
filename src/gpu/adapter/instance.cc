#include "gpu/adapter/instance.h"

#include "gpu/adapter/probe.h"
#include "gpu/os.h"
#include "ir/error.h"

namespace ortvk::gpu {
namespace {

VkInstance create_instance(PFN_vkGetInstanceProcAddr get) {
  const auto create = reinterpret_cast<PFN_vkCreateInstance>(get(nullptr, "vkCreateInstance"));
  const auto list = reinterpret_cast<PFN_vkEnumerateInstanceExtensionProperties>(
      get(nullptr, "vkEnumerateInstanceExtensionProperties"));
  if (create == nullptr || list == nullptr || get(nullptr, "vkEnumerateInstanceVersion") == nullptr) {
    fail("The Vulkan loader is older than version 1.1. Update it, or your GPU's driver.");
  }
  const auto extensions = enumerate<VkExtensionProperties>(
      "list its extensions", [&](uint32_t* count, auto items) { return list(nullptr, count, items); });

  auto application = make<VkApplicationInfo>(VK_STRUCTURE_TYPE_APPLICATION_INFO);
  application.pEngineName = "onnxruntime-ep-vulkan";
  application.apiVersion = Instance::kApiVersion;
  auto info = make<VkInstanceCreateInfo>(VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO);
  info.pApplicationInfo = &application;

  // MoltenVK is listed only to those who ask.
  const char* const portability = VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME;
  if (has_extension(extensions, portability)) {
    info.flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
    info.enabledExtensionCount = 1;
    info.ppEnabledExtensionNames = &portability;
  }
  VkInstance instance = VK_NULL_HANDLE;
  check(create(&info, nullptr, &instance), "start");
  return instance;
}

}  // namespace

Instance::Instance() {
  api_.vkGetInstanceProcAddr = reinterpret_cast<PFN_vkGetInstanceProcAddr>(open_vulkan_loader());
  handle_ = create_instance(api_.vkGetInstanceProcAddr);
#define ORTVK_LOAD(name) api_.name = reinterpret_cast<PFN_##name>(api_.vkGetInstanceProcAddr(handle_, #name));
  ORTVK_INSTANCE_FUNCTIONS(ORTVK_LOAD)
#undef ORTVK_LOAD

  devices_ = enumerate<VkPhysicalDevice>("list devices", [&](uint32_t* count, auto items) {
    const VkResult result = api_.vkEnumeratePhysicalDevices(handle_, count, items);
    // The loader's answer when none of the installed drivers finds its hardware.
    return result == VK_ERROR_INITIALIZATION_FAILED ? VK_ERROR_INCOMPATIBLE_DRIVER : result;
  });
  for (VkPhysicalDevice device : devices_) snapshots_.push_back(take_snapshot(api_, device));
  watch_for_fork();
}

const Instance& Instance::get() {
  static const auto* const kInstance = new Instance;
  return *kInstance;
}

}  // namespace ortvk::gpu
