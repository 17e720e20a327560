// Checks on the device those traits that its properties only make likely.
#pragma once

#include <optional>
#include <string>

#include "gpu/device.h"
#include "runtime/options.h"

namespace ortvk::runtime {

/// Takes from the options' traits what the device does not bear out. Each adapter is asked once in a process.
/// Returns a warning if a check could not run.
std::optional<std::string> confirm_traits(gpu::Device& device, Options& options);

}  // namespace ortvk::runtime
