// Turns dispatches into shaders, which those share that differ only in a few numbers.
//
// A constant offset or scalar is best baked into a shader. But the steps of an unrolled loop differ in just those, and
// would cost a pipeline each. So a dispatch's text has a placeholder for each such literal.
#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "kernels/kernel.h"

namespace ortvk::kernels {

/// Stands in a dispatch's text for its literal of this number.
std::string literal_placeholder(size_t number);

/// Where many of the dispatches differ only in literals, makes parameters of those.
void share_shaders(std::span<Dispatch* const> dispatches);

/// The complete shader. `text` is what the dispatch had when it was built.
gpu::ShaderSource source_of(const Dispatch& dispatch, const std::string& text);

/// The same for a slice of its workgroups. The push constants are the parameters' address and the number of the slice's
/// first workgroup. vkCmdDispatchBase would need no such shader, but NVIDIA's driver 580 ignored its base.
gpu::ShaderSource sliced_source_of(const Dispatch& dispatch, const std::string& text);

}  // namespace ortvk::kernels
