// The work of one submission, and everything that must live until it has finished.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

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
  void run(VkCommandBuffer commands, double flops);
  void touch(std::shared_ptr<Buffer> buffer);
  void keep(std::shared_ptr<void> object);

  /// Records the transfers, and returns all command buffers in order.
  std::vector<VkCommandBuffer> finish(CommandPool& pool);

  [[nodiscard]] Ticket ticket() const { return ticket_; }
  [[nodiscard]] bool empty() const { return steps_.empty() && kept_.empty(); }
  [[nodiscard]] double flops() const { return flops_; }

  /// The ticket of the latest batch that touches the buffer.
  static Ticket last_use(const Buffer& buffer) { return buffer.last_use_; }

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
  double flops_ = 0;
  std::vector<Step> steps_;
  std::vector<std::shared_ptr<void>> kept_;
  std::vector<CommandPool::Commands> recorded_;
};

}  // namespace ortvk::gpu
