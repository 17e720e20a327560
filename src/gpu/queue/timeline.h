// The life of batches: one is pending, others are in flight, and finished ones are released.
#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>

#include "gpu/queue/batch.h"

namespace ortvk::gpu {

/// Thread-safe. A batch's ticket is the value that it signals on a timeline semaphore.
class Timeline {
 public:
  /// Exclusive use of the pending batch.
  class Pending {
   public:
    explicit Pending(Timeline& timeline);

    Batch* operator->() const { return &timeline_.pending_.front(); }

    /// Starts a new batch. If this fails, the old one stays pending.
    void submit() const { timeline_.submit(); }

    /// Counts staging memory that the batch holds, and submits it once that is much.
    /// Returns a ticket to wait for before staging more, which bounds the memory in flight.
    [[nodiscard]] Ticket count_staged(int64_t bytes) const;

   private:
    Timeline& timeline_;
    std::scoped_lock<std::mutex> lock_;
  };

  explicit Timeline(std::shared_ptr<Context> context);
  Timeline(const Timeline&) = delete;
  Timeline& operator=(const Timeline&) = delete;
  ~Timeline();

  void wait(Ticket ticket, bool spin);
  bool finished(Ticket ticket);
  Ticket latest();

  /// True if no pending or unfinished work is known to touch the buffer.
  bool idle(const Buffer& buffer);

 private:
  void submit();
  Ticket poll();
  void await(Ticket ticket, bool spin);
  void release_finished();
  void release_all();

  std::shared_ptr<Context> context_;
  CommandPool pool_;
  OwnedSemaphore semaphore_;
  std::atomic<Ticket> completed_ = 0;  ///< A lower bound.

  /// Held while batches are destroyed, so that a wait ends only when the memory of its work is free, whichever thread
  /// releases it. Taken before `mutex_`.
  std::recursive_mutex release_mutex_;
  std::mutex mutex_;          ///< Guards what follows, and the Vulkan queue.
  std::list<Batch> pending_;  ///< Always one. Lists let a batch move on without any chance of failure.
  std::list<Batch> in_flight_;
  int64_t staged_bytes_ = 0;  ///< In the pending batch.
};

}  // namespace ortvk::gpu
