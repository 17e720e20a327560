#include "gpu/adapter/probe.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <span>
#include <string>

#include "ir/error.h"

namespace ortvk::gpu {
namespace {

template <class Signed>
Signed saturate(uint64_t value) {
  return static_cast<Signed>(std::min<uint64_t>(value, std::numeric_limits<Signed>::max()));
}

template <class... Flags>
bool all(Flags... flags) {
  return ((flags != 0) && ...);
}

std::string hex(uint32_t value, int digits) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (int digit = digits - 1; digit >= 0; --digit) text += kDigits[(value >> (4 * digit)) & 15];
  return text;
}

/// Empty if all bytes are zero.
std::string identifier(std::span<const uint8_t> bytes) {
  std::string text;
  if (std::ranges::max(bytes) == 0) return text;
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    text += hex(bytes[i], 2);
  }
  return text;
}

DeviceType device_type(VkPhysicalDeviceType type) {
  switch (type) {
    case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU:
      return DeviceType::kDiscrete;
    case VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU:
      return DeviceType::kIntegrated;
    case VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU:
      return DeviceType::kVirtual;
    case VK_PHYSICAL_DEVICE_TYPE_CPU:
      return DeviceType::kSoftware;
    default:
      return DeviceType::kAccelerator;
  }
}

Driver driver_kind(VkDriverId id) {
  switch (id) {
    case VK_DRIVER_ID_MESA_RADV:
      return Driver::kRadv;
    case VK_DRIVER_ID_AMD_OPEN_SOURCE:
      return Driver::kAmdOpenSource;
    case VK_DRIVER_ID_AMD_PROPRIETARY:
      return Driver::kAmdProprietary;
    case VK_DRIVER_ID_NVIDIA_PROPRIETARY:
      return Driver::kNvidia;
    case VK_DRIVER_ID_MESA_HONEYKRISP:
      return Driver::kHoneykrisp;
    case VK_DRIVER_ID_MESA_NVK:
      return Driver::kNvk;
    case VK_DRIVER_ID_MOLTENVK:
      return Driver::kMoltenVk;
    case VK_DRIVER_ID_MESA_DOZEN:
      return Driver::kDozen;
    default:
      return Driver::kOther;
  }
}

void read_basics(const VkPhysicalDeviceProperties& properties, Snapshot& s) {
  s.name = properties.deviceName;
  s.vendor_id = properties.vendorID;
  s.device_id = properties.deviceID;
  s.type = device_type(properties.deviceType);
  s.driver_text = cat("version ", properties.driverVersion);
  s.driver_version = properties.driverVersion;
  s.api_major = static_cast<int>(VK_API_VERSION_MAJOR(properties.apiVersion));
  s.api_minor = static_cast<int>(VK_API_VERSION_MINOR(properties.apiVersion));
  s.api_patch = static_cast<int>(VK_API_VERSION_PATCH(properties.apiVersion));
  const VkPhysicalDeviceLimits& limits = properties.limits;
  s.max_invocations = saturate<int>(std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]));
  s.shared_bytes = saturate<int>(limits.maxComputeSharedMemorySize);
  s.max_groups = saturate<int>(std::ranges::min(limits.maxComputeWorkGroupCount));
}

void read_memory(const InstanceApi& api, VkPhysicalDevice device, Snapshot& s) {
  constexpr VkMemoryPropertyFlags kMappable =
      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  VkPhysicalDeviceMemoryProperties memory{};
  api.vkGetPhysicalDeviceMemoryProperties(device, &memory);
  for (const VkMemoryHeap& heap : std::span(memory.memoryHeaps, memory.memoryHeapCount)) {
    s.all_memory_bytes += saturate<int64_t>(heap.size);
  }
  for (const VkMemoryType& type : std::span(memory.memoryTypes, memory.memoryTypeCount)) {
    if ((type.propertyFlags & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT) == 0) continue;
    const auto bytes = saturate<int64_t>(memory.memoryHeaps[type.heapIndex].size);
    s.memory_bytes = std::max(s.memory_bytes, bytes);
    if ((type.propertyFlags & kMappable) == kMappable) s.mappable_bytes = std::max(s.mappable_bytes, bytes);
  }
}

void read_features(const Features& f, Snapshot& s) {
  s.buffer_device_address = all(f.v12.bufferDeviceAddress);
  s.timeline_semaphores = all(f.v12.timelineSemaphore);
  s.storage8 = all(f.v12.storageBuffer8BitAccess);
  s.storage16 = all(f.v11.storageBuffer16BitAccess);
  s.int64 = all(f.core.features.shaderInt64);
  s.float8 = f.has("VK_EXT_shader_float8");
  s.dot_product = all(f.dot_product.shaderIntegerDotProduct);
  s.half_dot_product = all(f.mixed_dot.float16_into_float32);
  s.statistics = all(f.statistics.pipelineExecutableInfo);
  s.float16 = all(f.v12.shaderFloat16);
  s.float64 = all(f.core.features.shaderFloat64);
  s.memory_model = all(f.v12.vulkanMemoryModel);
  s.subgroup_extended_types = all(f.v12.shaderSubgroupExtendedTypes);
  s.full_subgroups = all(f.size_control.computeFullSubgroups);
}

void read_properties(const InstanceApi& api, VkPhysicalDevice device, const Features& f, Snapshot& s) {
  auto head = make<VkPhysicalDeviceProperties2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2);
  const auto ask = [&](bool offered, auto& item, VkStructureType type) {
    if (offered) link(head, item, type);
  };
  VkPhysicalDeviceVulkan11Properties v11{};
  VkPhysicalDeviceVulkan12Properties v12{};
  VkPhysicalDeviceSubgroupSizeControlProperties sizes{};
  VkPhysicalDeviceMaintenance4Properties maintenance4{};
  VkPhysicalDeviceShaderIntegerDotProductProperties dot{};
  VkPhysicalDevicePCIBusInfoPropertiesEXT pci{};
  VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia{};
  VkPhysicalDeviceShaderCoreProperties2AMD amd{};
  VkPhysicalDeviceShaderCoreBuiltinsPropertiesARM arm{};
  const bool has_pci = f.has(VK_EXT_PCI_BUS_INFO_EXTENSION_NAME);
  ask(true, v11, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES);
  ask(true, v12, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES);
  ask(s.full_subgroups, sizes, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES);
  ask(all(f.maintenance4.maintenance4), maintenance4, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES);
  ask(all(f.dot_product.shaderIntegerDotProduct), dot,
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES);
  ask(has_pci, pci, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT);
  ask(f.has(VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME), nvidia,
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV);
  ask(f.has(VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME), amd,
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD);
  ask(f.has(VK_ARM_SHADER_CORE_BUILTINS_EXTENSION_NAME), arm,
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_BUILTINS_PROPERTIES_ARM);
  api.vkGetPhysicalDeviceProperties2(device, &head);

  s.driver = driver_kind(v12.driverID);
  s.driver_text = cat(std::string(v12.driverName), ' ', std::string(v12.driverInfo));
  s.uuid = identifier(v11.deviceUUID);
  if (all(v11.deviceLUIDValid)) {
    const auto [low, high] = std::bit_cast<std::array<uint32_t, 2>>(v11.deviceLUID);
    s.luid = "0x" + hex(high, 8) + hex(low, 8);
  }
  if (has_pci) {
    s.pci_address =
        cat(hex(pci.pciDomain, 4), ':', hex(pci.pciBus, 2), ':', hex(pci.pciDevice, 2), '.', hex(pci.pciFunction, 1));
  }
  s.keeps_float_specials = all(v12.shaderSignedZeroInfNanPreserveFloat32);
  s.keeps_double_specials = all(v12.shaderSignedZeroInfNanPreserveFloat64);
  s.controls_halves = all(v12.shaderRoundingModeRTEFloat16, v12.shaderDenormPreserveFloat16,
                          v12.shaderSignedZeroInfNanPreserveFloat16) &&
                      v12.denormBehaviorIndependence != VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE;
  s.fast_signed_dot_product = all(dot.integerDotProduct4x8BitPackedSignedAccelerated);
  s.fast_mixed_dot_product = all(dot.integerDotProduct4x8BitPackedMixedSignednessAccelerated);

  const VkSubgroupFeatureFlags operations = v11.subgroupSupportedOperations;
  s.subgroup_operations =
      all(v11.subgroupSupportedStages & VK_SHADER_STAGE_COMPUTE_BIT, operations & VK_SUBGROUP_FEATURE_BASIC_BIT,
          operations & VK_SUBGROUP_FEATURE_VOTE_BIT, operations & VK_SUBGROUP_FEATURE_BALLOT_BIT,
          operations & VK_SUBGROUP_FEATURE_ARITHMETIC_BIT, operations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT);
  s.subgroup_size_control =
      all(f.size_control.subgroupSizeControl, sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT);
  s.min_subgroup_size = saturate<int>(sizes.minSubgroupSize);
  s.max_subgroup_size = saturate<int>(sizes.maxSubgroupSize);
  s.max_subgroups = saturate<int>(sizes.maxComputeWorkgroupSubgroups);

  s.compute_units = saturate<int>(std::max({nvidia.shaderSMCount, amd.activeComputeUnitCount, arm.shaderCoreCount}));
  s.warps_per_unit = saturate<int>(nvidia.shaderWarpsPerSM);
  s.max_allocation = saturate<int64_t>(v11.maxMemoryAllocationSize);
  if (maintenance4.maxBufferSize != 0) {
    s.max_allocation = std::min(s.max_allocation, saturate<int64_t>(maintenance4.maxBufferSize));
  }
}

void read_matrices(const InstanceApi& api, VkPhysicalDevice device, Snapshot& s) {
  if (api.vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR == nullptr) return;
  const auto offered = enumerate(
      "list matrix shapes",
      [&](uint32_t* count, auto items) {
        return api.vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR(device, count, items);
      },
      make<VkCooperativeMatrixPropertiesKHR>(VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR));
  for (const VkCooperativeMatrixPropertiesKHR& m : offered) {
    if (m.scope != VK_SCOPE_SUBGROUP_KHR || m.BType != m.AType || m.ResultType != m.CType) continue;
    const MatrixShape shape{saturate<int>(m.MSize), saturate<int>(m.NSize), saturate<int>(m.KSize)};
    if (m.AType == VK_COMPONENT_TYPE_FLOAT16_KHR && m.CType == VK_COMPONENT_TYPE_FLOAT32_KHR)
      s.matrices.push_back(shape);
    if (m.AType == VK_COMPONENT_TYPE_BFLOAT16_KHR && m.CType == VK_COMPONENT_TYPE_FLOAT32_KHR)
      s.bfloat16_matrices.push_back(shape);
    if (m.AType == VK_COMPONENT_TYPE_SINT8_KHR && m.CType == VK_COMPONENT_TYPE_SINT32_KHR &&
        m.saturatingAccumulation == VK_FALSE) {
      s.byte_matrices.push_back(shape);
    }
  }
}

/// Clears all but the named members, because some features, such as robust buffer access, slow every shader down.
template <class Struct, class... Members>
void keep_only(Struct& features, Members... members) {
  Struct kept{};
  if constexpr (requires { features.pNext; }) {
    kept.sType = features.sType;
    kept.pNext = features.pNext;
  }
  ((kept.*members = features.*members), ...);
  features = kept;
}

}  // namespace

Snapshot take_snapshot(const InstanceApi& api, VkPhysicalDevice device) {
  Snapshot snapshot;
  VkPhysicalDeviceProperties properties{};
  api.vkGetPhysicalDeviceProperties(device, &properties);
  read_basics(properties, snapshot);
  read_memory(api, device, snapshot);
  snapshot.compute_queue = find_compute_family(api, device).has_value();
  if (properties.apiVersion < VK_API_VERSION_1_2) return snapshot;

  const Features features(api, device);
  read_features(features, snapshot);
  read_properties(api, device, features, snapshot);
  if (all(features.matrix.cooperativeMatrix)) read_matrices(api, device, snapshot);
  if (!all(features.v12.shaderInt8)) snapshot.byte_matrices.clear();
  if (!all(features.bfloat16.shaderBFloat16CooperativeMatrix)) snapshot.bfloat16_matrices.clear();
  return snapshot;
}

std::optional<QueueFamily> find_compute_family(const InstanceApi& api, VkPhysicalDevice device) {
  const auto families = enumerate<VkQueueFamilyProperties>("list queues", [&](uint32_t* count, auto items) {
    api.vkGetPhysicalDeviceQueueFamilyProperties(device, count, items);
    return VK_SUCCESS;
  });
  std::optional<QueueFamily> best;
  int best_score = -1;
  for (uint32_t index = 0; index < families.size(); ++index) {
    const VkQueueFamilyProperties& family = families[index];
    if (!all(family.queueFlags & VK_QUEUE_COMPUTE_BIT)) continue;
    const int score =
        (all(family.timestampValidBits) ? 2 : 0) + (all(family.queueFlags & VK_QUEUE_GRAPHICS_BIT) ? 0 : 1);
    if (score <= best_score) continue;
    best = QueueFamily{index, family.timestampValidBits};
    best_score = score;
  }
  return best;
}

Features::Features(const InstanceApi& api, VkPhysicalDevice device)
    : available(enumerate<VkExtensionProperties>("list a device's extensions", [&](uint32_t* count, auto items) {
        return api.vkEnumerateDeviceExtensionProperties(device, nullptr, count, items);
      })) {
  VkPhysicalDeviceProperties properties{};
  api.vkGetPhysicalDeviceProperties(device, &properties);
  vulkan13 = properties.apiVersion >= VK_API_VERSION_1_3;

  const auto use = [&](const char* extension) {
    if (has(extension)) extensions.push_back(extension);
    return has(extension);
  };
  use(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
  for (const char* extension : {"VK_KHR_external_memory_fd", "VK_KHR_external_memory_win32",
                                "VK_KHR_external_semaphore_fd", "VK_KHR_external_semaphore_win32"}) {
    use(extension);
  }
  use("VK_KHR_portability_subset");  // Must be enabled where it is offered.

  core.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2;
  link(core, v11, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES);
  link(core, v12, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES);
  if (vulkan13 || use(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME)) {
    link(core, size_control, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES);
  }
  if (vulkan13 || use(VK_KHR_MAINTENANCE_4_EXTENSION_NAME)) {
    link(core, maintenance4, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_FEATURES);
  }
  if (vulkan13 || use(VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME)) {
    link(core, dot_product, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES);
  }
  if (use(VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME)) {
    link(core, matrix, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR);
  }
  if (use(VK_KHR_SHADER_BFLOAT16_EXTENSION_NAME)) {
    link(core, bfloat16, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_BFLOAT16_FEATURES_KHR);
  }
  if (use(VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME)) {
    link(core, statistics, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR);
  }
  // NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange)
  if (use("VK_VALVE_shader_mixed_float_dot_product")) link(core, mixed_dot, static_cast<VkStructureType>(1000673000));
  api.vkGetPhysicalDeviceFeatures2(device, &core);

  using V10 = VkPhysicalDeviceFeatures;
  using V11 = VkPhysicalDeviceVulkan11Features;
  using V12 = VkPhysicalDeviceVulkan12Features;
  keep_only(core.features, &V10::shaderInt16, &V10::shaderInt64, &V10::shaderFloat64);
  keep_only(v11, &V11::storageBuffer16BitAccess, &V11::uniformAndStorageBuffer16BitAccess);
  keep_only(v12, &V12::bufferDeviceAddress, &V12::timelineSemaphore, &V12::storageBuffer8BitAccess,
            &V12::uniformAndStorageBuffer8BitAccess, &V12::shaderInt8, &V12::shaderFloat16,
            &V12::shaderBufferInt64Atomics, &V12::scalarBlockLayout, &V12::shaderSubgroupExtendedTypes,
            &V12::subgroupBroadcastDynamicId, &V12::vulkanMemoryModel, &V12::vulkanMemoryModelDeviceScope);
  keep_only(matrix, &VkPhysicalDeviceCooperativeMatrixFeaturesKHR::cooperativeMatrix);
  // The memory model without device scope would outlaw ordinary atomics.
  if (v12.vulkanMemoryModelDeviceScope == VK_FALSE) v12.vulkanMemoryModel = VK_FALSE;
}

}  // namespace ortvk::gpu
