// Finds out from the device which thread holds which element of a cooperative matrix.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "gpu/device.h"

namespace ortvk::kernels {

/// For A, B and C in turn, each thread's elements in turn, numbered line by line. A line is a row of A or C, or a
/// column of B. The device has square matrices. A thread's entries are -1 if it holds more than an even share.
std::vector<int> probe_matrix_order(gpu::Device& device, const std::filesystem::path& cache_dir);

/// Whether that is the order which glsl/quads.glsl describes.
bool is_quad_order(std::span<const int> elements);

/// Takes away what the device does not bear out. Each adapter is asked once in a process.
/// Returns a warning if a check could not run.
std::optional<std::string> confirm_capabilities(gpu::Device& device, gpu::Capabilities& capabilities,
                                                const std::filesystem::path& cache_dir);

}  // namespace ortvk::kernels
