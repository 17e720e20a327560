// The Vulkan side of a recording, which the queue submits.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "gpu/queue/command_pool.h"
#include "gpu/queue/recording.h"

namespace ortvk::gpu {

struct Recording::State {
  /// Consecutive commands that fit in one submission. It takes a timestamp at its start and after each command.
  struct Part {
    CommandPool::Commands commands;
    uint32_t count = 0;
    double flops = 0;
  };

  std::shared_ptr<CommandPool> pool;
  std::vector<std::shared_ptr<const Pipeline>> pipelines;
  bool timestamps = false;
  std::optional<OwnedQueryPool> queries;
  std::vector<Part> parts;
  std::atomic<bool> replayed = false;
};

}  // namespace ortvk::gpu
