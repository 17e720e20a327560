// Dispatches that are recorded once and replayed many times.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "gpu/shaders/pipeline.h"

namespace ortvk::gpu {

class CommandPool;

struct Command {
  std::shared_ptr<const Pipeline> pipeline;
  std::array<uint32_t, 3> groups{1, 1, 1};  ///< A zero skips the dispatch, but not its barrier.
  std::vector<uint32_t> push;               ///< At most `kPushConstantBytes`.
  bool barrier_before = false;              ///< Waits for all earlier commands, and sees what they wrote.
  double flops = 0;                         ///< An estimate, by which long work is cut into submissions.
};

/// Made by `Device::record`. It keeps its pipelines alive, and may be replayed again before a replay has finished.
class Recording {
 public:
  struct State;

  Recording(const std::shared_ptr<CommandPool>& pool, std::span<const Command> commands, bool timestamps);
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording();

  /// Each command's GPU time in the latest replay, which must have finished. Commands that overlap share their time.
  /// Empty if recorded without timestamps; zeros if the device has no clock.
  [[nodiscard]] std::vector<double> times_us() const;

  [[nodiscard]] State& state() const { return *state_; }

 private:
  std::unique_ptr<State> state_;
};

}  // namespace ortvk::gpu
