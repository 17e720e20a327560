// Finds out from the device which thread holds which element of a cooperative matrix.
#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "gpu/device.h"

namespace ortvk::kernels {

/// For A, B and C in turn, each thread's elements in turn, numbered line by line. A line is a row of A or C, or a
/// column of B. The device has square matrices. A thread's entries are -1 if it holds more than an even share.
std::vector<int> probe_matrix_order(gpu::Device& device, const std::filesystem::path& cache_dir);

/// Whether that is the order which glsl/quads.glsl describes.
bool is_quad_order(std::span<const int> elements);

}  // namespace ortvk::kernels
