// Finds the flag that `RunOptions.terminate` sets, which the runtime has no function to read.
#pragma once

#include <cstddef>
#include <optional>

#include "provider/ort.h"

namespace ortvk::provider {

class TerminateFlag {
 public:
  /// Sets and clears the flag in options of its own, and sees which byte follows.
  TerminateFlag();

  /// Null without options, or if the runtime keeps the flag in some other way. Another thread may set it at any time.
  [[nodiscard]] const volatile bool* in(const OrtRunOptions* options) const;

 private:
  std::optional<size_t> offset_;
};

}  // namespace ortvk::provider
