#include "gpu/queue/batch.h"

#include <algorithm>
#include <utility>

#include "gpu/memory/block.h"

namespace ortvk::gpu {
namespace {

/// After this many transfers a barrier is cheaper than comparing each with all the others.
constexpr size_t kMaxUnordered = 128;

}  // namespace

Batch::Region Batch::use(const Slice& slice) {
  touch(slice.buffer);
  const Buffer::Range& range = slice.buffer->range();
  return {range.block->buffer(), static_cast<VkDeviceSize>(range.offset + slice.offset)};
}

void Batch::copy(const Slice& to, const Slice& from) {
  steps_.push_back({VK_NULL_HANDLE, use(to), use(from), static_cast<VkDeviceSize>(to.size), 0});
}

void Batch::fill(const Slice& to, uint32_t word) {
  steps_.push_back({VK_NULL_HANDLE, use(to), {}, static_cast<VkDeviceSize>(to.size), word});
}

void Batch::run(VkCommandBuffer commands, double flops) {
  steps_.push_back({commands, {}, {}, 0, 0});
  flops_ += flops;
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
