// A compute shader's source, and the pipeline that is built from it.
#pragma once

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

}  // namespace ortvk::gpu
