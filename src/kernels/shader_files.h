// The GLSL files of this folder, which the build embeds.
#pragma once

#include <string_view>

namespace ortvk::kernels {

/// Takes the bare file name, and fails if there is no such file.
std::string_view shader_file(std::string_view file_name);

}  // namespace ortvk::kernels
