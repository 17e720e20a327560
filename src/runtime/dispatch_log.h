// Every dispatch of a session's runs, for as long as a profiler listens.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "runtime/report.h"

namespace ortvk::runtime {

/// Thread-safe.
class DispatchLog {
 public:
  using Clock = std::chrono::steady_clock;
  struct Entry {
    Clock::time_point began;
    DispatchRecord dispatch;
  };
  using Entries = std::vector<Entry>;

  /// Gathers until the result is given to `take`, or dropped.
  std::shared_ptr<Entries> listen();
  Entries take(const std::shared_ptr<Entries>& entries);
  [[nodiscard]] bool has_listeners() const { return has_listeners_; }

  /// The device's clock is not the host's, so they are laid end to end, from when they were queued or the last ended.
  void add(Clock::time_point queued, std::span<const DispatchRecord> dispatches);

 private:
  std::mutex mutex_;
  std::vector<std::weak_ptr<Entries>> listeners_;
  std::atomic<bool> has_listeners_ = false;
  Clock::time_point end_;
};

}  // namespace ortvk::runtime
