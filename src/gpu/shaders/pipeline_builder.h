// Turns one shader's source into a Vulkan pipeline, by way of the disk cache.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "gpu/context.h"
#include "gpu/shaders/pipeline.h"

namespace ortvk::gpu {

class DiskCache;

class Pipeline {
 public:
  Pipeline(std::shared_ptr<Context> context, const ShaderSource& source, std::span<const uint32_t> spirv,
           VkPipelineCache driver_cache);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline();

  [[nodiscard]] const Context& context() const { return *context_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] VkPipeline handle() const { return handle_; }
  [[nodiscard]] int64_t spills() const { return spills_; }

 private:
  std::shared_ptr<Context> context_;
  std::string name_;
  VkPipeline handle_ = VK_NULL_HANDLE;
  int64_t spills_ = 0;
};

/// Thread-safe.
std::shared_ptr<const Pipeline> build_pipeline(const std::shared_ptr<Context>& context, const ShaderSource& source,
                                               const DiskCache& disk);

}  // namespace ortvk::gpu
