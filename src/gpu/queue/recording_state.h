// The Vulkan side of a recording, which the queue submits.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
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
    double share = 0;  ///< Of a submission: by its flops at first, and then by its time.
  };

  std::shared_ptr<CommandPool> pool;
  std::vector<std::shared_ptr<const Pipeline>> pipelines;
  bool timestamps = false;
  std::optional<OwnedQueryPool> queries;
  std::vector<Part> parts;
  std::atomic<uint64_t> latest = 0;  ///< The ticket of the latest whole replay.

  /// Only with several parts: a timestamp before and after each.
  std::optional<OwnedQueryPool> timing;
  std::mutex timing_mutex;  ///< Protects `timed` and the shares.
  bool timed = false;

  /// Sets the shares by the latest replay, which must have finished.
  void read_timing();
};

}  // namespace ortvk::gpu
