// The scratch memory of a device, which all its sessions share and each run in flight holds some of alone.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "gpu/device.h"

namespace ortvk::runtime {

class SessionMemory;

struct Scratch {
  uint64_t id = 0;  ///< Never used again, so a recording can tell whether it still has its addresses.
  std::vector<std::shared_ptr<gpu::Buffer>> blocks;
  int wasteful_runs = 0;  ///< The latest runs in a row that needed next to none of it.
  uint64_t last_run = 0;  ///< A run counts once, however many segments or turns of a Loop it has.
};

/// Thread-safe. Queued work holds its pool, so a pool must not hold the device.
class ScratchPool final : public gpu::BufferCache {
 public:
  /// The device's pool, which lasts as long as somebody holds it.
  static std::shared_ptr<ScratchPool> of(const std::shared_ptr<gpu::Device>& device);

  /// A pool that is not shared.
  static std::shared_ptr<ScratchPool> make(gpu::Device& device);

  /// Blocks of at least these sizes: those with the id `preferred`, if they are idle. Blocks that have long been far
  /// too large, as after a language model's prompt, go back to the driver.
  Scratch take(SessionMemory& memory, std::span<const int64_t> block_bytes, uint64_t preferred);
  /// The device must be done with it.
  void give_back(Scratch scratch);
  void release_idle() override;

 private:
  std::mutex mutex_;
  std::vector<Scratch> idle_;
  uint64_t last_id_ = 0;
};

}  // namespace ortvk::runtime
