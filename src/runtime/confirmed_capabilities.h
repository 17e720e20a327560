// Checks on the device those capabilities that its properties only make likely.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "gpu/device.h"

namespace ortvk::runtime {

/// Takes away what the device does not bear out. Each adapter is asked once in a process.
/// Returns a warning if a check could not run.
std::optional<std::string> confirm_capabilities(gpu::Device& device, gpu::Capabilities& capabilities,
                                                const std::filesystem::path& cache_dir);

}  // namespace ortvk::runtime
