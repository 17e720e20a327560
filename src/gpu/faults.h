// Failures that tests ask of a device, injected at its Vulkan function table.
#pragma once

#include <cstdint>
#include <memory>

namespace ortvk::gpu {

class Context;

struct Fault {
  enum class Kind : uint8_t {
    kAllocation,  ///< vkAllocateMemory runs out of memory. Every buffer then asks for a block of its own size.
    kPipeline,    ///< vkCreateComputePipelines runs out of memory.
    kRecording,   ///< vkEndCommandBuffer runs out of memory.
    kSubmission,  ///< vkQueueSubmit runs out of memory.
    kLoss,        ///< vkQueueSubmit loses the device.
  };

  Kind kind = Kind::kAllocation;
  int64_t first = 0;  ///< The number of calls that succeed before one fails.
  int64_t times = 1;  ///< How many fail in a row.
};

/// Puts the fault into the table of a context that nothing uses yet. Once the result is released, all calls pass.
[[nodiscard]] std::shared_ptr<void> inject(Context& context, const Fault& fault);

}  // namespace ortvk::gpu
