// Compiles GLSL compute shaders to SPIR-V.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "gpu/shaders/pipeline.h"

namespace ortvk::gpu {

struct ShaderTarget {
  bool vulkan13 = false;  ///< Or else 1.2.
  int max_invocations = 128;
};

/// Thread-safe. No optimiser runs: drivers have their own, and spirv-opt has broken matrix shaders.
/// An error shows the compiler's log and the lines that it names.
std::vector<uint32_t> compile_glsl(const ShaderSource& source, const ShaderTarget& target);

/// Changes whenever the same source could give other SPIR-V.
std::string compiler_identity(const ShaderTarget& target);

}  // namespace ortvk::gpu
