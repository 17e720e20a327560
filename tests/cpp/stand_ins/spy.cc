// For drivers with no hardware behind them. Every submission ends at once, and the folder SPY_DIR gets, by each
// pipeline's handle, its SPIR-V, the compiler's statistics and the compiler's listing.
#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "loader.h"

namespace {

std::atomic<uint64_t>& signalled() {
  static std::atomic<uint64_t> value = 0;
  return value;
}

/// The provider builds a pipeline right after its module.
std::string& latest_spirv() {
  thread_local std::string bytes;
  return bytes;
}

void save(VkPipeline pipeline, const char* extension, std::string_view bytes) {
  const std::filesystem::path folder = std::getenv("SPY_DIR");  // NOLINT(concurrency-mt-unsafe)
  std::ofstream(folder / (std::to_string(std::bit_cast<uint64_t>(pipeline)) + extension), std::ios::binary) << bytes;
}

template <class Item, class Function>
std::vector<Item> list(Function function, VkDevice device, const VkPipelineExecutableInfoKHR& executable,
                       VkStructureType type) {
  uint32_t count = 0;
  function(device, &executable, &count, nullptr);
  std::vector<Item> items(count, Item{.sType = type});
  function(device, &executable, &count, items.data());
  return items;
}

void save_findings(VkDevice device, VkPipeline pipeline) {
  const VkPipelineExecutableInfoKHR executable{VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR, nullptr, pipeline, 0};
  nlohmann::json statistics;
  for (const auto& each :
       list<VkPipelineExecutableStatisticKHR>(STAND_IN_REAL(vkGetPipelineExecutableStatisticsKHR), device, executable,
                                              VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR)) {
    const bool is_whole = each.format == VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_INT64_KHR ||
                          each.format == VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_UINT64_KHR;
    if (is_whole) statistics[std::string(each.name)] = each.value.u64;
  }
  save(pipeline, ".json", statistics.dump());

  const auto get_listings = STAND_IN_REAL(vkGetPipelineExecutableInternalRepresentationsKHR);
  auto listings = list<VkPipelineExecutableInternalRepresentationKHR>(
      get_listings, device, executable, VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INTERNAL_REPRESENTATION_KHR);
  const auto machine_code =
      std::ranges::find_if(listings, [](const auto& each) { return std::string_view(each.name).ends_with("ssembly"); });
  std::string text;
  if (machine_code != listings.end()) {
    text.resize(machine_code->dataSize);
    machine_code->pData = text.data();
    auto count = static_cast<uint32_t>(listings.size());
    get_listings(device, &executable, &count, listings.data());
  }
  save(pipeline, ".txt", text.substr(0, text.find('\0')));
}

VkResult create_module(VkDevice device, const VkShaderModuleCreateInfo* info, const VkAllocationCallbacks* allocator,
                       VkShaderModule* module) {
  latest_spirv().assign(reinterpret_cast<const char*>(info->pCode), info->codeSize);
  return STAND_IN_REAL(vkCreateShaderModule)(device, info, allocator, module);
}

VkResult create_pipeline(VkDevice device, VkPipelineCache cache, uint32_t count,
                         const VkComputePipelineCreateInfo* given, const VkAllocationCallbacks* allocator,
                         VkPipeline* pipeline) {
  if (count != 1) std::abort();
  VkComputePipelineCreateInfo info = *given;
  info.flags |= VK_PIPELINE_CREATE_CAPTURE_INTERNAL_REPRESENTATIONS_BIT_KHR;
  const VkResult result = STAND_IN_REAL(vkCreateComputePipelines)(device, cache, 1, &info, allocator, pipeline);
  if (result != VK_SUCCESS) return result;
  save(*pipeline, ".spv", latest_spirv());
  save_findings(device, *pipeline);
  return result;
}

VkResult submit(VkQueue /*queue*/, uint32_t /*count*/, const VkSubmitInfo* info, VkFence /*fence*/) {
  signalled() = *static_cast<const VkTimelineSemaphoreSubmitInfo*>(info->pNext)->pSignalSemaphoreValues;
  return VK_SUCCESS;
}

VkResult read_counter(VkDevice /*device*/, VkSemaphore /*semaphore*/, uint64_t* value) {
  *value = signalled();
  return VK_SUCCESS;
}

VkResult read_queries(VkDevice /*device*/, VkQueryPool /*pool*/, uint32_t /*first*/, uint32_t /*count*/, size_t size,
                      void* data, VkDeviceSize /*stride*/, VkQueryResultFlags /*flags*/) {
  std::memset(data, 0, size);
  return VK_SUCCESS;
}

}  // namespace

const stand_in::Hooks& stand_in::hooks() {
  static const Hooks kHooks{
      STAND_IN_HOOK(vkCreateShaderModule, create_module), STAND_IN_HOOK(vkCreateComputePipelines, create_pipeline),
      STAND_IN_HOOK(vkQueueSubmit, submit), STAND_IN_HOOK(vkGetSemaphoreCounterValue, read_counter),
      STAND_IN_HOOK(vkGetQueryPoolResults, read_queries)};
  return kHooks;
}
