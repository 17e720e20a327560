// A compute shader's source, and the pipeline that is built from it.
#pragma once

#include <cstdint>
#include <string>

namespace ortvk::gpu {

/// All pipelines share one layout: no descriptors, and this many bytes of push constants.
inline constexpr int kPushConstantBytes = 128;

struct ShaderSource {
  std::string name;  ///< For error messages only: sources that differ in nothing else share a pipeline.
  std::string text;  ///< Complete GLSL, without includes.
  /// `Capabilities::subgroup_size` to require that size with full subgroups, and then `local_size_x` must be a multiple
  /// of it. 0 for any.
  int subgroup_size = 0;
};

/// Opaque, and made by `Device::pipelines`. It may outlive its `Device`.
class Pipeline;

/// How much it keeps in memory for want of registers, in the driver's own unit. 0 if the driver does not say.
int64_t spills_of(const Pipeline& pipeline);
/// The driver's handle, by which tools know it.
uint64_t handle_of(const Pipeline& pipeline);

}  // namespace ortvk::gpu
