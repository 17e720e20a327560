// Keeps a GPU's clocks up between runs. A driver sets them by how much of the time the GPU has work, so one thread of
// it is kept waiting on a flag, which draws little power. Any real submission sets the flag.
#pragma once

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

#include "gpu/device.h"

namespace ortvk::gpu {

/// Thread-safe.
class Heartbeat {
 public:
  Heartbeat(std::shared_ptr<Device> device, const DiskCache& cache);
  Heartbeat(const Heartbeat&) = delete;
  Heartbeat& operator=(const Heartbeat&) = delete;
  ~Heartbeat();

  /// From now on.
  void beat_for(std::chrono::milliseconds duration);

 private:
  using Clock = std::chrono::steady_clock;

  struct State {
    std::mutex mutex;
    std::condition_variable changed;
    Clock::time_point until;
    bool ends = false;
    std::thread thread;
  };

  void beat();

  std::shared_ptr<Device> device_;
  std::shared_ptr<Buffer> flag_;
  std::shared_ptr<Recording> recording_;
  std::unique_ptr<State> state_ = std::make_unique<State>();
};

}  // namespace ortvk::gpu
