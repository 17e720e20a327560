// The device's one in-order queue, which gathers work into a batch and submits it when somebody waits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "gpu/memory/buffer.h"
#include "gpu/queue/recording.h"

namespace ortvk::gpu {

class Context;
class HostCopier;
class Memory;
class Semaphore;
class Timeline;

/// A point on the queue's timeline. Reaching one implies all lower ones, and 0 is always reached.
using Ticket = uint64_t;

struct Download {
  Slice from;
  void* to = nullptr;
};

/// Thread-safe. Each item sees all that earlier items wrote, and so does the host once the item's ticket is reached.
/// What an item uses is kept alive until then. Slices may be empty and need no alignment.
class Queue {
 public:
  Queue(std::shared_ptr<Context> context, Memory& memory);
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue();

  /// Has read all of `from` when it returns.
  Ticket upload(const Slice& to, const void* from);

  /// The slices have the same size, and are identical or do not overlap.
  Ticket copy(const Slice& to, const Slice& from);

  /// Repeats the word, aligned to the start of the buffer.
  Ticket fill(const Slice& to, uint32_t word);

  /// Every buffer that the shaders reach must be in `touched` or be owned by `keep_alive`. One that may be uploaded to
  /// before the replay has finished must be in `touched`, or else the upload could overtake the replay.
  ///
  /// Long work stays one submission ahead of the device, and calls `between` after each, which may throw to end it.
  /// Once a replay of it has been timed, its parts share submissions as far as their times allow.
  Ticket replay(const std::shared_ptr<Recording>& recording, const std::vector<std::shared_ptr<Buffer>>& touched,
                const std::shared_ptr<void>& keep_alive = {}, void (*between)() = nullptr);

  /// Submits a short recording unless the device has other work. The flag, a word that the host can write, is 0 until
  /// the queue is next used.
  void replay_while_idle(const std::shared_ptr<Recording>& recording, const std::shared_ptr<Buffer>& flag);

  /// Holds all later work back until the semaphore has the value.
  void wait_for(std::shared_ptr<Semaphore> semaphore, uint64_t value);
  /// Gives it the value once all earlier work is done, and submits that.
  void signal(std::shared_ptr<Semaphore> semaphore, uint64_t value);

  /// Adds the copies, submits, and waits for them and for all earlier work.
  void download(std::span<const Download> downloads, bool spin);

  /// Submits the batch if the ticket is in it. Mostly sleeps, or with `spin` polls throughout.
  /// Fails if the device is lost or stops making progress.
  void wait(Ticket ticket, bool spin);

  /// Neither submits nor waits.
  bool finished(Ticket ticket);

  /// The ticket that covers all work added so far.
  Ticket latest();

 private:
  Ticket stage(const Slice& to, const std::byte* from);

  std::shared_ptr<Context> context_;
  Memory& memory_;
  std::unique_ptr<HostCopier> copier_;
  std::unique_ptr<Timeline> timeline_;
};

}  // namespace ortvk::gpu
