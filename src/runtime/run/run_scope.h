// The calling thread's run, which gathers queued GPU work so that one submission and one wait serve all of it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "gpu/queue/queue.h"

namespace ortvk::gpu {
class Device;
}

namespace ortvk::runtime {

class SessionMemory;

/// All of its state belongs to the calling thread.
class RunScope {
 public:
  RunScope() = delete;

  /// Starts a run, which may lie inside another. With `spin`, its waits poll throughout. `terminate` is the caller's
  /// flag to end it early.
  static void begin(bool spin, const std::shared_ptr<SessionMemory>& memory = nullptr,
                    const volatile bool* terminate = nullptr);
  /// Settles and leaves the innermost run, even when a check throws.
  static void end();
  /// Whether the innermost run polls throughout its waits.
  static bool spins();
  /// Fails if the caller has asked the innermost run to end.
  static void stop_if_terminated();
  /// Tells the innermost run from all others. Outside a run, each call gives a new one.
  static uint64_t id();
  /// The innermost run's, or null.
  static std::shared_ptr<SessionMemory> memory();

  /// Has `check` called once the ticket's work is done: at the next `settle` inside a run, and at once outside one.
  /// The check may be empty, and may throw. If the wait itself fails, it is destroyed without being called.
  static void after_wait(std::shared_ptr<gpu::Device> device, gpu::Ticket ticket, std::function<void()> check);

  /// Waits for this thread's tickets and calls all their checks in order, then rethrows the first error.
  static void settle();
};

}  // namespace ortvk::runtime
