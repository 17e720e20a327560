// The life of batches: one is pending, others are in flight, and finished ones are released.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "gpu/external.h"
#include "gpu/memory/buffer.h"
#include "gpu/queue/command_pool.h"
#include "gpu/queue/queue.h"

namespace ortvk::gpu {

/// Transfers stay plain data until the batch is submitted, so a submission that fails can be tried again.
/// Not thread-safe, and neither is the buffers' last use, which it keeps.
class Batch {
 public:
  explicit Batch(Ticket ticket) : ticket_(ticket) {}

  void copy(const Slice& to, const Slice& from);
  void fill(const Slice& to, uint32_t word);
  void run(VkCommandBuffer commands, double share);
  void touch(std::shared_ptr<Buffer> buffer);
  void keep(std::shared_ptr<void> object);

  /// Records the transfers, and returns all command buffers in order.
  std::vector<VkCommandBuffer> finish(CommandPool& pool);

  [[nodiscard]] Ticket ticket() const { return ticket_; }
  [[nodiscard]] bool empty() const { return steps_.empty() && kept_.empty(); }
  /// Of the work that one submission should hold.
  [[nodiscard]] double share() const { return share_; }

  /// The ticket of the latest batch that touches the buffer.
  static Ticket last_use(const Buffer& buffer) { return buffer.last_use_; }

  /// A value of a semaphore that is not the queue's own, or of none.
  struct Point {
    VkSemaphore semaphore = VK_NULL_HANDLE;
    uint64_t value = 0;
  };
  Point awaited;    ///< Before the batch starts.
  Point signalled;  ///< When it ends.

 private:
  struct Region {
    VkBuffer buffer = VK_NULL_HANDLE;
    VkDeviceSize offset = 0;
  };

  /// A recorded command buffer; or else a copy; or, without a source, a fill.
  struct Step {
    VkCommandBuffer commands = VK_NULL_HANDLE;
    Region to;
    Region from;
    VkDeviceSize size = 0;
    uint32_t word = 0;
  };

  Region use(const Slice& slice);
  static bool conflict(const Step& a, const Step& b);
  static void write_transfers(const DeviceApi& api, VkCommandBuffer target, std::span<const Step> steps);

  Ticket ticket_;
  double share_ = 0;
  std::vector<Step> steps_;
  std::vector<std::shared_ptr<void>> kept_;
  std::vector<CommandPool::Commands> recorded_;
};

/// Waking from a sleep takes time, and polling takes power. So a wait polls for one span at its start, and for another
/// around the time that it is expected to take.
struct Polling {
  std::chrono::nanoseconds span;
  std::chrono::nanoseconds expected;

  /// Zero if it is time to poll.
  [[nodiscard]] std::chrono::nanoseconds sleep_after(std::chrono::nanoseconds waited) const;
};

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

    /// The same, for work that polls the flag and should end once there is other work, or somebody waits.
    void submit_yielding(std::shared_ptr<Buffer> flag) const;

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
  void end_yielding_work();
  Ticket poll();
  void await(Ticket ticket, bool spin);
  void release_finished();
  void release_all();

  std::shared_ptr<Context> context_;
  CommandPool pool_;
  Semaphore semaphore_;
  std::atomic<Ticket> completed_ = 0;  ///< A lower bound.
  std::atomic<std::chrono::nanoseconds> last_long_wait_{};

  /// Held while batches are destroyed, so that a wait ends only when the memory of its work is free, whichever thread
  /// releases it. Taken before `mutex_`.
  std::recursive_mutex release_mutex_;
  std::mutex mutex_;          ///< Protects what follows, and the Vulkan queue.
  std::list<Batch> pending_;  ///< Always one. Lists let a batch move on without any chance of failure.
  std::list<Batch> in_flight_;
  int64_t staged_bytes_ = 0;            ///< In the pending batch.
  std::shared_ptr<Buffer> yield_flag_;  ///< Of the latest submission, if it has one.
};

}  // namespace ortvk::gpu
