#include "gpu/context.h"

#include "gpu/adapter/instance.h"
#include "gpu/adapter/probe.h"
#include "gpu/os.h"
#include "gpu/shaders/pipeline.h"
#include "ir/error.h"

namespace ortvk::gpu {

Context::Context(const Adapter& chosen)
    : adapter(chosen), flops_per_submission(chosen.traits.tuning.flops_per_submission) {
  const Instance& instance = Instance::get();
  refuse_if_forked();
  physical_device = instance.physical_device(adapter.snapshot_index);
  const auto compute_family = find_compute_family(instance.api(), physical_device);
  if (!adapter.id || !compute_family) fail("The Vulkan device ", adapter.name, ' ', adapter.unusable_reason, '.');
  family = *compute_family;
  instance.api().vkGetPhysicalDeviceProperties(physical_device, &properties);
  const Snapshot& snapshot = instance.snapshots()[adapter.snapshot_index];
  chooses_subgroup_size = snapshot.chooses_subgroup_size();
  const Features features(instance.api(), physical_device);
  vulkan13 = features.vulkan13;
  memory_budget = features.has(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);

  const float priority = 1;
  auto queue_info = make<VkDeviceQueueCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO);
  queue_info.queueFamilyIndex = family.index;
  queue_info.queueCount = 1;
  queue_info.pQueuePriorities = &priority;
  auto info = make<VkDeviceCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO);
  info.pNext = &features.core;
  info.queueCreateInfoCount = 1;
  info.pQueueCreateInfos = &queue_info;
  info.enabledExtensionCount = static_cast<uint32_t>(features.extensions.size());
  info.ppEnabledExtensionNames = features.extensions.data();
  check(instance.api().vkCreateDevice(physical_device, &info, nullptr, &device), cat("open ", adapter.name));
  watch_for_exit();

#define ORTVK_LOAD(name) api.name = reinterpret_cast<PFN_##name>(instance.api().vkGetDeviceProcAddr(device, #name));
  ORTVK_DEVICE_FUNCTIONS(ORTVK_LOAD)
#undef ORTVK_LOAD
  api.vkGetDeviceQueue(device, family.index, 0, &queue);

  const VkPushConstantRange range{VK_SHADER_STAGE_COMPUTE_BIT, 0, kPushConstantBytes};
  auto layout_info = make<VkPipelineLayoutCreateInfo>(VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO);
  layout_info.pushConstantRangeCount = 1;
  layout_info.pPushConstantRanges = &range;
  const VkResult result = api.vkCreatePipelineLayout(device, &layout_info, nullptr, &layout);
  if (result != VK_SUCCESS) api.vkDestroyDevice(device, nullptr);
  check(result, "create the pipeline layout");
}

Context::~Context() {
  if (!may_destroy()) return;
  api.vkDestroyPipelineLayout(device, layout, nullptr);
  api.vkDestroyDevice(device, nullptr);
}

void Context::check(VkResult result, std::string_view action) {
  if (result == VK_ERROR_DEVICE_LOST) lost_ = true;
  gpu::check(result, action);
}

void Context::abandon() {
  abandoned_ = true;
  lost_ = true;
}

bool Context::may_destroy() const { return !abandoned_ && !exiting() && !forked(); }

}  // namespace ortvk::gpu
