// How the workgroups of a dispatch reach the device.
#pragma once

#include <cstdint>

namespace ortvk::gpu {

/// A property of a pipeline, because a driver may compile it differently.
enum class Grid : uint8_t {
  kWhole,   ///< In one piece.
  kSliced,  ///< In as many submissions as the cost needs, each some rows along y. `gl_NumWorkGroups.y` is a slice's.
};

}  // namespace ortvk::gpu
