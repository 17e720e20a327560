#include "gpu/shaders/pipeline_builder.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>
#include <vector>

#include "gpu/hash.h"
#include "gpu/shaders/disk_cache.h"
#include "gpu/shaders/glsl.h"
#include "ir/error.h"

namespace ortvk::gpu {
namespace {

/// Raise this with any change to the cache's files, the compiler's options or the pipeline layout.
constexpr int kCacheVersion = 1;

Digest disk_key(const Context& context, const ShaderSource& source, const ShaderTarget& target) {
  const VkPhysicalDeviceProperties& device = context.properties;
  return digest(cat(kCacheVersion, ' ', compiler_identity(target), ' ', device.vendorID, ' ', device.deviceID, ' ',
                    device.driverVersion, ' ', context.adapter.driver, ' ',
                    digest(std::as_bytes(std::span(device.pipelineCacheUUID))), ' ', source.subgroup_size, ' ',
                    digest(source.text)));
}

OwnedDriverCache open_driver_cache(Context& context, std::span<const std::byte> data) {
  auto info = make<VkPipelineCacheCreateInfo>(VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO);
  info.initialDataSize = data.size();
  info.pInitialData = data.data();
  return {context, info, "create a pipeline cache"};
}

/// Empty if the driver does not give it.
std::vector<std::byte> read_driver_cache(const Context& context, VkPipelineCache cache) {
  size_t size = 0;
  if (context.api.vkGetPipelineCacheData(context.device, cache, &size, nullptr) != VK_SUCCESS) return {};
  std::vector<std::byte> data(size);
  if (context.api.vkGetPipelineCacheData(context.device, cache, &size, data.data()) != VK_SUCCESS) return {};
  data.resize(size);
  return data;
}

/// Statistics have no standard names. These are those of Mesa's drivers, and of AMD's and Intel's own.
constexpr auto kSpillStatistics = std::to_array<std::string_view>(
    {"Spilled VGPRs", "Spills", "Spill Count", "Spills to memory", "STP Count", "scratchMemUsageInBytes"});

int64_t count_spills(const Context& context, VkPipeline pipeline) {
  auto info = make<VkPipelineExecutableInfoKHR>(VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR);
  info.pipeline = pipeline;
  std::vector statistics(128,
                         make<VkPipelineExecutableStatisticKHR>(VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR));
  auto count = static_cast<uint32_t>(statistics.size());
  if (context.api.vkGetPipelineExecutableStatisticsKHR(context.device, &info, &count, statistics.data()) < 0) return 0;
  for (const VkPipelineExecutableStatisticKHR& statistic : std::span(statistics).first(count)) {
    const bool is_whole = statistic.format == VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_INT64_KHR ||
                          statistic.format == VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_UINT64_KHR;
    if (is_whole && std::ranges::count(kSpillStatistics, std::string_view(statistic.name)) != 0) {
      return statistic.value.i64;
    }
  }
  return 0;
}

/// Of what does not depend on the driver.
Digest bundle_key(const ShaderSource& source, const ShaderTarget& target) {
  return digest(cat(kCacheVersion, ' ', target.vulkan13, ' ', digest(source.text)));
}

/// Null on a miss, and if the driver turns the entry down. One passes over the data of another driver.
std::shared_ptr<const Pipeline> load(const std::shared_ptr<Context>& context, const ShaderSource& source,
                                     const std::optional<CompiledShader>& shader) {
  if (!shader) return nullptr;
  try {
    const OwnedDriverCache cache = open_driver_cache(*context, shader->driver_data);
    return std::make_shared<Pipeline>(context, source, shader->spirv, cache.get());
  } catch (const Error&) {
    return nullptr;
  }
}

}  // namespace

Pipeline::Pipeline(std::shared_ptr<Context> context, const ShaderSource& source, std::span<const uint32_t> spirv,
                   VkPipelineCache driver_cache)
    : context_(std::move(context)), name_(source.name) {
  const std::string action = cat("build the shader ", name_);
  auto module_info = make<VkShaderModuleCreateInfo>(VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO);
  module_info.codeSize = spirv.size_bytes();
  module_info.pCode = spirv.data();
  const OwnedShaderModule shader(*context_, module_info, action);

  auto size = make<VkPipelineShaderStageRequiredSubgroupSizeCreateInfo>(
      VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO);
  size.requiredSubgroupSize = static_cast<uint32_t>(source.subgroup_size);
  auto info = make<VkComputePipelineCreateInfo>(VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO);
  const bool reports_spills = context_->adapter.traits.capabilities.reports_spills;
  if (reports_spills) info.flags = VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR;
  info.layout = context_->layout;
  info.stage.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO;
  info.stage.stage = VK_SHADER_STAGE_COMPUTE_BIT;
  info.stage.module = shader.get();
  info.stage.pName = "main";
  if (source.subgroup_size != 0) {
    info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    // A device with a single size need not let a pipeline name it.
    if (context_->chooses_subgroup_size) info.stage.pNext = &size;
  }
  context_->check(context_->api.vkCreateComputePipelines(context_->device, driver_cache, 1, &info, nullptr, &handle_),
                  action);
  ++context_->tally.pipelines;
  if (reports_spills) spills_ = count_spills(*context_, handle_);
}

int64_t spills_of(const Pipeline& pipeline) { return pipeline.spills(); }

uint64_t handle_of(const Pipeline& pipeline) { return std::bit_cast<uint64_t>(pipeline.handle()); }

Pipeline::~Pipeline() {
  if (context_->may_destroy()) context_->api.vkDestroyPipeline(context_->device, handle_, nullptr);
}

std::shared_ptr<const Pipeline> build_pipeline(const std::shared_ptr<Context>& context, const ShaderSource& source,
                                               const DiskCache& disk) {
  const Traits& traits = context->adapter.traits;
  if (source.subgroup_size != 0 && source.subgroup_size != traits.capabilities.subgroup_size) {
    fail("The shader ", source.name, " requires subgroups of ", source.subgroup_size, ", but ", context->adapter.name,
         " offers ", traits.capabilities.subgroup_size, '.');
  }
  const ShaderTarget target{context->vulkan13, traits.capabilities.max_invocations};
  const Digest key = disk_key(*context, source, target);
  Bundle* const bundle = disk.bundle();
  std::optional<CompiledShader> shader = disk.load(key);
  if (!shader && bundle != nullptr) shader = bundle->find(bundle_key(source, target));
  std::shared_ptr<const Pipeline> pipeline = load(context, source, shader);
  if (!pipeline) {
    shader = {compile_glsl(source, target), {}};
    ++context->tally.shader_compiles;
    if (!disk.enabled() && !disk.gathers())
      return std::make_shared<Pipeline>(context, source, shader->spirv, VkPipelineCache{});
    const OwnedDriverCache cache = open_driver_cache(*context, {});
    pipeline = std::make_shared<Pipeline>(context, source, shader->spirv, cache.get());
    shader->driver_data = read_driver_cache(*context, cache.get());
    disk.store(key, *shader);
  }
  if (shader && bundle != nullptr) bundle->add(bundle_key(source, target), *shader);
  return pipeline;
}

}  // namespace ortvk::gpu
