#include "gpu/queue/queue.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "gpu/external.h"
#include "gpu/memory/device_memory.h"
#include "gpu/memory/host_copy.h"
#include "gpu/queue/recording_state.h"
#include "gpu/queue/timeline.h"
#include "ir/error.h"

namespace ortvk::gpu {
namespace {

constexpr int64_t kChunkBytes = 16 << 20;
/// Staging memory that one submission of a download fills.
constexpr int64_t kMaxDownloadBytes = 64 << 20;

void validate(const Slice& slice) {
  if (slice.size == 0) return;
  const int64_t size = slice.buffer == nullptr ? 0 : slice.buffer->size();
  if (slice.offset < 0 || slice.size < 0 || slice.offset > size || slice.size > size - slice.offset) {
    fail("A copy of ", slice.size, " bytes at offset ", slice.offset, " does not fit its buffer of ", size, " bytes.");
  }
}

/// At most `size` bytes, from `offset` into the slice.
Slice part(const Slice& slice, int64_t offset, int64_t size) {
  return {slice.buffer, slice.offset + offset, std::min(size, slice.size - offset)};
}

}  // namespace

Queue::Queue(std::shared_ptr<Context> context, Memory& memory)
    : context_(std::move(context)),
      memory_(memory),
      copier_(std::make_unique<HostCopier>()),
      timeline_(std::make_unique<Timeline>(context_)) {}

Queue::~Queue() = default;

Ticket Queue::upload(const Slice& to, const void* from) {
  validate(to);
  if (to.size == 0) return latest();
  if (from == nullptr) fail("An upload of ", to.size, " bytes has no source.");
  if (to.buffer->mapped() != nullptr && timeline_->idle(*to.buffer)) {
    copier_->copy(to.buffer->mapped() + to.offset, from, to.size);
    return latest();
  }
  Ticket ticket = 0;
  for (int64_t done = 0; done < to.size; done += kChunkBytes) {
    ticket = stage(part(to, done, kChunkBytes), static_cast<const std::byte*>(from) + done);
  }
  return ticket;
}

Ticket Queue::stage(const Slice& to, const std::byte* from) {
  const Slice staging = whole(memory_.allocate(to.size, Placement::kUpload));
  copier_->copy(staging.buffer->mapped(), from, to.size);
  Ticket ticket = 0;
  Ticket backlog = 0;
  {
    const Timeline::Pending pending(*timeline_);
    pending->copy(to, staging);
    ticket = pending->ticket();
    backlog = pending.count_staged(std::max(to.size, Buffer::kAlignment));
  }
  if (backlog != 0) wait(backlog, false);
  return ticket;
}

Ticket Queue::copy(const Slice& to, const Slice& from) {
  validate(to);
  validate(from);
  if (to.size != from.size) fail("Cannot copy ", from.size, " bytes to a range of ", to.size, '.');
  const bool same_buffer = to.buffer == from.buffer;
  if (to.size == 0 || (same_buffer && to.offset == from.offset)) return latest();
  if (same_buffer && to.offset < from.offset + from.size && from.offset < to.offset + to.size) {
    fail("Cannot copy ", to.size, " bytes from offset ", from.offset, " to ", to.offset, ": the ranges overlap.");
  }
  const Timeline::Pending pending(*timeline_);
  pending->copy(to, from);
  return pending->ticket();
}

Ticket Queue::fill(const Slice& to, uint32_t word) {
  validate(to);
  if (to.size == 0) return latest();
  // Vulkan fills only whole words, so the bytes before and after them are uploaded.
  const auto bytes = std::bit_cast<std::array<std::byte, 4>>(word);
  const int64_t head = std::min((4 - (to.offset % 4)) % 4, to.size);
  const int64_t body = (to.size - head) / 4 * 4;
  upload(part(to, 0, head), bytes.data() + (to.offset % 4));
  const Ticket edges = upload(part(to, head + body, 4), bytes.data());
  if (body == 0) return edges;
  const Timeline::Pending pending(*timeline_);
  pending->fill(part(to, head, body), word);
  return pending->ticket();
}

Ticket Queue::replay(const std::shared_ptr<Recording>& recording, const std::vector<std::shared_ptr<Buffer>>& touched,
                     const std::shared_ptr<void>& keep_alive, void (*between)()) {
  if (recording == nullptr || &recording->state().pool->context() != context_.get()) {
    fail("A replay has no recording of this device.");
  }
  Recording::State& state = recording->state();
  std::unique_lock lock(state.timing_mutex, std::defer_lock);
  if (state.timing) {
    lock.lock();
    if (!state.timed && state.latest != 0 && finished(state.latest)) state.read_timing();
  }
  Ticket ticket = 0;
  for (auto piece = state.parts.begin(); piece != state.parts.end();) {
    Ticket before_submitted = 0;
    {
      const Timeline::Pending pending(*timeline_);
      if (piece->share == 0 || pending->share() == 0 || pending->share() + piece->share <= 1) {
        // Each batch holds all that it uses, in case a later one is never submitted.
        for (const std::shared_ptr<Buffer>& buffer : touched) pending->touch(buffer);
        pending->keep(keep_alive);
        pending->keep(recording);
        pending->run(piece->commands.get(), piece->share);
        ticket = pending->ticket();
        ++piece;
        continue;
      }
      before_submitted = pending->ticket() - 1;
      pending.submit();
    }
    if (between == nullptr || ticket == 0) continue;
    state.latest = 0;  // If the replay ends here, its times are not whole.
    wait(before_submitted, false);
    between();
  }
  state.latest = ticket;
  return state.parts.empty() ? latest() : ticket;
}

void Queue::replay_while_idle(const std::shared_ptr<Recording>& recording, const std::shared_ptr<Buffer>& flag) {
  const Ticket last = latest();
  if (!finished(last)) return;
  const Timeline::Pending pending(*timeline_);
  if (!pending->empty() || pending->ticket() != last + 1) return;
  pending->keep(recording);
  pending->touch(flag);
  pending->run(recording->state().parts.front().commands.get(), 0);
  pending.submit_yielding(flag);
}

void Queue::wait_for(std::shared_ptr<Semaphore> semaphore, uint64_t value) {
  const Timeline::Pending pending(*timeline_);
  // What is there already may be what the other side waits for.
  if (!pending->empty()) pending.submit();
  pending->awaited = {semaphore->get(), value};
  pending->keep(std::move(semaphore));
}

void Queue::signal(std::shared_ptr<Semaphore> semaphore, uint64_t value) {
  const Timeline::Pending pending(*timeline_);
  pending->signalled = {semaphore->get(), value};
  pending->keep(std::move(semaphore));
  pending.submit();
}

void Queue::download(std::span<const Download> downloads, bool spin) {
  struct Chunk {
    Slice from;
    Slice staging;
    std::byte* to;
  };
  std::vector<Chunk> chunks;
  const auto is_staged = [](const Chunk& chunk) { return chunk.staging.buffer != chunk.from.buffer; };
  int64_t staged = 0;
  const auto flush = [&] {
    if (std::ranges::any_of(chunks, is_staged)) {
      const Timeline::Pending pending(*timeline_);
      for (const Chunk& chunk : chunks) {
        if (is_staged(chunk)) pending->copy(chunk.staging, chunk.from);
      }
    }
    wait(latest(), spin);
    for (const Chunk& chunk : chunks) {
      copier_->copy(chunk.to, chunk.staging.buffer->mapped() + chunk.staging.offset, chunk.staging.size);
    }
    chunks.clear();
    staged = 0;
  };
  for (const Download& download : downloads) {
    validate(download.from);
    if (download.from.size != 0 && download.to == nullptr) fail("A download has no destination.");
    for (int64_t done = 0; done < download.from.size; done += kChunkBytes) {
      if (staged >= kMaxDownloadBytes) flush();
      Slice from = part(download.from, done, kChunkBytes);
      const bool is_readable = from.buffer->range().readable;
      Slice staging = is_readable ? from : whole(memory_.allocate(from.size, Placement::kDownload));
      staged += is_readable ? 0 : from.size;
      chunks.push_back({std::move(from), std::move(staging), static_cast<std::byte*>(download.to) + done});
    }
  }
  flush();
}

void Queue::wait(Ticket ticket, bool spin) { timeline_->wait(ticket, spin); }

bool Queue::finished(Ticket ticket) { return timeline_->finished(ticket); }

Ticket Queue::latest() { return timeline_->latest(); }

}  // namespace ortvk::gpu
