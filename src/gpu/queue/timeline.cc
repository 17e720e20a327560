#include "gpu/queue/timeline.h"

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cstring>
#include <utility>

#include "gpu/os.h"
#include "ir/error.h"

namespace ortvk::gpu {
namespace {

using Clock = std::chrono::steady_clock;

/// How often a long wait looks for progress.
constexpr std::chrono::nanoseconds kCheckInterval = std::chrono::milliseconds(250);
constexpr int64_t kMaxStagedBytes = 32 << 20;

void refuse_if_lost(const Context& context) {
  if (context.lost()) check(VK_ERROR_DEVICE_LOST, "run work");
}

void write_flag(const Buffer& flag, uint32_t value) {
  std::memcpy(flag.mapped(), &value, sizeof value);
  std::atomic_thread_fence(std::memory_order_seq_cst);  // The memory may be write-combined.
}

/// After this many transfers a barrier is cheaper than comparing each with all the others.
constexpr size_t kMaxUnordered = 128;

}  // namespace

std::chrono::nanoseconds Polling::sleep_after(std::chrono::nanoseconds waited) const {
  if (waited < span) return {};
  if (span.count() == 0 || waited >= expected + span / 2) return std::chrono::nanoseconds::max();
  return std::max(expected - span / 2 - waited, std::chrono::nanoseconds());
}

Timeline::Pending::Pending(Timeline& timeline) : timeline_(timeline), lock_(timeline.mutex_) {
  refuse_if_forked();
  refuse_if_lost(*timeline.context_);
  timeline.end_yielding_work();
}

void Timeline::Pending::submit_yielding(std::shared_ptr<Buffer> flag) const {
  write_flag(*flag, 0);
  submit();
  timeline_.yield_flag_ = std::move(flag);
}

void Timeline::end_yielding_work() {
  if (const auto flag = std::exchange(yield_flag_, nullptr)) write_flag(*flag, 1);
}

Ticket Timeline::Pending::count_staged(int64_t bytes) const {
  timeline_.staged_bytes_ += bytes;
  if (timeline_.staged_bytes_ < kMaxStagedBytes) return 0;
  const Ticket previous = (*this)->ticket() - 1;
  submit();
  return previous;
}

Timeline::Timeline(std::shared_ptr<Context> context)
    : context_(std::move(context)), pool_(context_, VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT), semaphore_(context_) {
  pending_.emplace_back(1);
}

Timeline::~Timeline() {
  if (in_flight_.empty() || !context_->may_destroy()) return;
  try {
    await(in_flight_.back().ticket(), false);
  } catch (...) {
    if (!context_->lost()) context_->abandon();
    release_all();
  }
}

void Timeline::submit() {
  Batch& batch = pending_.front();
  const Ticket ticket = batch.ticket();
  const std::vector<VkCommandBuffer> commands = batch.finish(pool_);
  std::list<Batch> next;
  next.emplace_back(ticket + 1);

  const std::array semaphores{semaphore_.get(), batch.signalled.semaphore};
  const std::array signalled_values{ticket, batch.signalled.value};
  const VkPipelineStageFlags stages = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
  auto values = make<VkTimelineSemaphoreSubmitInfo>(VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO);
  values.waitSemaphoreValueCount = batch.awaited.semaphore == VK_NULL_HANDLE ? 0 : 1;
  values.pWaitSemaphoreValues = &batch.awaited.value;
  values.signalSemaphoreValueCount = batch.signalled.semaphore == VK_NULL_HANDLE ? 1 : 2;
  values.pSignalSemaphoreValues = signalled_values.data();
  auto info = make<VkSubmitInfo>(VK_STRUCTURE_TYPE_SUBMIT_INFO);
  info.pNext = &values;
  info.commandBufferCount = static_cast<uint32_t>(commands.size());
  info.pCommandBuffers = commands.data();
  info.waitSemaphoreCount = values.waitSemaphoreValueCount;
  info.pWaitSemaphores = &batch.awaited.semaphore;
  info.pWaitDstStageMask = &stages;
  info.signalSemaphoreCount = values.signalSemaphoreValueCount;
  info.pSignalSemaphores = semaphores.data();
  context_->check(context_->api.vkQueueSubmit(context_->queue, 1, &info, VK_NULL_HANDLE), "submit work");

  ++context_->tally.submissions;
  in_flight_.splice(in_flight_.end(), pending_);
  pending_.swap(next);
  staged_bytes_ = 0;
}

Ticket Timeline::poll() {
  refuse_if_lost(*context_);
  Ticket value = 0;
  VkResult result = context_->api.vkGetSemaphoreCounterValue(context_->device, semaphore_.get(), &value);
  if (value == UINT64_MAX) result = VK_ERROR_DEVICE_LOST;  // How some drivers say it.
  context_->check(result, "finish its work");
  Ticket known = completed_;
  while (known < value && !completed_.compare_exchange_weak(known, value)) {
  }
  return value;
}

void Timeline::await(Ticket ticket, bool spin) {
  const Adapter& adapter = context_->adapter;
  const Clock::time_point start = Clock::now();
  const Polling polling{std::chrono::microseconds(adapter.traits.tuning.poll_us), last_long_wait_};
  Clock::time_point last_progress = start;
  Ticket reached = completed_;
  while (reached < ticket) {
    const Ticket value = poll();
    const Clock::time_point now = Clock::now();
    if (value >= ticket) {
      if (now - start > polling.span) last_long_wait_ = now - start;
      return;
    }
    if (std::exchange(reached, value) != value) last_progress = now;
    if (now - last_progress > std::chrono::seconds(adapter.traits.tuning.timeout_seconds)) {
      context_->abandon();
      fail("The Vulkan device ", adapter.name, " made no progress for ", adapter.traits.tuning.timeout_seconds,
           " s and is treated as lost. Create a new InferenceSession to go on.");
    }
    const std::chrono::nanoseconds sleep = std::min(polling.sleep_after(now - start), kCheckInterval);
    if (spin || sleep.count() == 0) {
      pause_briefly();
      continue;
    }
    VkSemaphore semaphore = semaphore_.get();
    auto info = make<VkSemaphoreWaitInfo>(VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO);
    info.semaphoreCount = 1;
    info.pSemaphores = &semaphore;
    info.pValues = &ticket;
    context_->check(context_->api.vkWaitSemaphores(context_->device, &info, static_cast<uint64_t>(sleep.count())),
                    "finish its work");
  }
}

void Timeline::wait(Ticket ticket, bool spin) {
  refuse_if_forked();
  try {
    // Another thread may have dropped the caller's work, and then `latest` gave a ticket that was reached long ago.
    refuse_if_lost(*context_);
    if (ticket > completed_) {
      const Pending pending(*this);
      if (ticket > pending->ticket()) fail("The ticket ", ticket, " is not from this queue.");
      if (ticket == pending->ticket()) pending.submit();
    }
    await(ticket, spin);
  } catch (const Error&) {
    if (context_->lost()) release_all();
    throw;
  }
  release_finished();
}

bool Timeline::finished(Ticket ticket) {
  if (ticket <= completed_) return true;
  const bool reached = poll() >= ticket;
  release_finished();
  return reached;
}

Ticket Timeline::latest() {
  const std::scoped_lock lock(mutex_);
  const Batch& batch = pending_.front();
  return batch.empty() ? batch.ticket() - 1 : batch.ticket();
}

bool Timeline::idle(const Buffer& buffer) {
  const Pending pending(*this);
  return Batch::last_use(buffer) <= completed_;
}

void Timeline::release_finished() {
  const std::scoped_lock releasing(release_mutex_);
  std::list<Batch> done;  // Destroyed after the lock is released, since what it keeps alive may use the queue.
  const std::scoped_lock lock(mutex_);
  const Ticket completed = completed_;
  const auto end = std::ranges::find_if(in_flight_, [&](const Batch& batch) { return batch.ticket() > completed; });
  done.splice(done.end(), in_flight_, in_flight_.begin(), end);
}

void Timeline::release_all() {
  const std::scoped_lock releasing(release_mutex_);
  std::list<Batch> done;
  const std::scoped_lock lock(mutex_);
  // On a lost device this returns promptly, and only then may what the work used be destroyed.
  if (context_->may_destroy()) static_cast<void>(context_->api.vkQueueWaitIdle(context_->queue));
  done.emplace_back(pending_.front().ticket());
  done.swap(pending_);
  done.splice(done.end(), in_flight_);
}

Batch::Region Batch::use(const Slice& slice) {
  touch(slice.buffer);
  const Buffer::Range& range = slice.buffer->range();
  return {std::bit_cast<VkBuffer>(range.vulkan_buffer), static_cast<VkDeviceSize>(range.offset + slice.offset)};
}

void Batch::copy(const Slice& to, const Slice& from) {
  steps_.push_back({VK_NULL_HANDLE, use(to), use(from), static_cast<VkDeviceSize>(to.size), 0});
}

void Batch::fill(const Slice& to, uint32_t word) {
  steps_.push_back({VK_NULL_HANDLE, use(to), {}, static_cast<VkDeviceSize>(to.size), word});
}

void Batch::run(VkCommandBuffer commands, double share) {
  steps_.push_back({commands, {}, {}, 0, 0});
  share_ += share;
}

void Batch::touch(std::shared_ptr<Buffer> buffer) {
  if (buffer == nullptr || buffer->last_use_ == ticket_) return;
  Buffer& touched = *buffer;
  kept_.push_back(std::move(buffer));
  touched.last_use_ = ticket_;
}

void Batch::keep(std::shared_ptr<void> object) {
  if (object.use_count() != 0) kept_.push_back(std::move(object));
}

bool Batch::conflict(const Step& a, const Step& b) {
  const auto overlap = [&](const Region& in_a, const Region& in_b) {
    return in_a.buffer == in_b.buffer && in_a.offset < in_b.offset + b.size && in_b.offset < in_a.offset + a.size;
  };
  return overlap(a.to, b.to) || overlap(a.to, b.from) || overlap(a.from, b.to);
}

void Batch::write_transfers(const DeviceApi& api, VkCommandBuffer target, std::span<const Step> steps) {
  size_t since_barrier = 0;
  for (size_t i = 0; i < steps.size(); ++i) {
    const Step& step = steps[i];
    const auto unordered = steps.subspan(since_barrier, i - since_barrier);
    if (unordered.size() == kMaxUnordered ||
        std::ranges::any_of(unordered, [&](const Step& earlier) { return conflict(earlier, step); })) {
      transfer_barrier(api, target);
      since_barrier = i;
    }
    if (step.from.buffer == VK_NULL_HANDLE) {
      api.vkCmdFillBuffer(target, step.to.buffer, step.to.offset, step.size, step.word);
    } else {
      const VkBufferCopy region{step.from.offset, step.to.offset, step.size};
      api.vkCmdCopyBuffer(target, step.from.buffer, step.to.buffer, 1, &region);
    }
  }
}

std::vector<VkCommandBuffer> Batch::finish(CommandPool& pool) {
  recorded_.clear();
  std::vector<VkCommandBuffer> all;
  all.reserve(steps_.size());
  for (auto step = steps_.begin(); step != steps_.end();) {
    if (step->commands != VK_NULL_HANDLE) {
      all.push_back((step++)->commands);
      continue;
    }
    const auto end = std::find_if(step, steps_.end(), [](const Step& s) { return s.commands != VK_NULL_HANDLE; });
    const std::span<const Step> transfers(step, end);
    recorded_.push_back(
        pool.record([&](VkCommandBuffer target) { write_transfers(pool.context().api, target, transfers); }));
    all.push_back(recorded_.back().get());
    step = end;
  }
  return all;
}

}  // namespace ortvk::gpu
