#include "gpu/queue/heartbeat.h"

#include <array>
#include <cstdlib>
#include <tuple>
#include <utility>

#include "gpu/os.h"
#include "ir/error.h"

namespace ortvk::gpu {
namespace {

/// The count bounds a beat to a few milliseconds, on a device that does not see the host's write.
constexpr const char* kShader = R"(#version 460
#extension GL_EXT_buffer_reference : require
layout(local_size_x = 1) in;
layout(buffer_reference, buffer_reference_align = 4) coherent volatile buffer Flag { uint is_set; };
layout(push_constant) uniform Pushed { Flag flag; uint most; };
void main() {
  for (uint i = 0u; i < most && flag.is_set == 0u; ++i) {}
}
)";
constexpr uint32_t kMostPolls = 4096;
constexpr std::chrono::microseconds kPeriod{1000};

/// Keeps every heartbeat out of the driver once the process has begun to exit.
struct ExitGate {
  std::mutex mutex;
  bool is_closed = false;
};

ExitGate& exit_gate() {
  static ExitGate* const kGate = [] {
    // This runs before the handlers of a driver that has started. Where the other threads are gone by then, one may
    // have held the mutex.
    static_cast<void>(std::atexit([] {
      if (forked() || exiting()) return;
      const std::scoped_lock lock(exit_gate().mutex);
      exit_gate().is_closed = true;
    }));
    return new ExitGate;
  }();
  return *kGate;
}

}  // namespace

Heartbeat::Heartbeat(std::shared_ptr<Device> device, const DiskCache& cache)
    : device_(std::move(device)), flag_(device_->allocate(sizeof(uint32_t), Placement::kTable)) {
  const std::array sources{ShaderSource{"heartbeat", kShader}};
  const uint64_t address = flag_->address();
  const std::array commands{
      Command{.pipeline = device_->pipelines(sources, cache).front(),
              .push = {static_cast<uint32_t>(address), static_cast<uint32_t>(address >> 32U), kMostPolls}}};
  recording_ = device_->record(commands, false);
  exit_gate();
  state_->thread = std::thread([this] { beat(); });
}

Heartbeat::~Heartbeat() {
  if (forked()) {
    std::ignore = state_.release();  // The thread is not in this process, and may have held the mutex.
    return;
  }
  {
    const std::scoped_lock lock(state_->mutex);
    state_->ends = true;
  }
  state_->changed.notify_one();
  state_->thread.join();
}

void Heartbeat::beat_for(std::chrono::milliseconds duration) {
  const std::scoped_lock lock(state_->mutex);
  const Clock::time_point now = Clock::now();
  if (std::exchange(state_->until, now + duration) <= now) state_->changed.notify_one();
}

void Heartbeat::beat() {
  std::unique_lock lock(state_->mutex);
  while (true) {
    state_->changed.wait(lock, [this] { return state_->ends || Clock::now() < state_->until; });
    if (state_->ends) return;
    lock.unlock();
    try {
      const std::scoped_lock passing(exit_gate().mutex);
      if (exit_gate().is_closed) return;
      device_->queue().replay_while_idle(recording_, flag_);
    } catch (const std::exception&) {
      return;  // The next run meets what went wrong, and has somebody to tell.
    }
    lock.lock();
    state_->changed.wait_for(lock, kPeriod, [this] { return state_->ends; });
  }
}

}  // namespace ortvk::gpu
