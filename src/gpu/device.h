// An open device: the source of buffers, pipelines and recordings, and the owner of the queue.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "gpu/adapter/adapter.h"
#include "gpu/faults.h"
#include "gpu/memory/buffer.h"
#include "gpu/queue/queue.h"
#include "gpu/queue/recording.h"
#include "gpu/shaders/disk_cache.h"
#include "gpu/shaders/pipeline.h"

namespace ortvk::gpu {

class PipelineCache;

/// For the whole device, since it was opened.
struct Counters {
  int64_t submissions = 0;
  int64_t pipelines = 0;        ///< Built, whether from source or from the disk cache.
  int64_t shader_compiles = 0;  ///< Those of them that were built from source.
  int64_t allocations = 0;      ///< Blocks of memory taken from the driver.
  int64_t bytes = 0;            ///< In the blocks that are held now.
  int64_t peak_bytes = 0;
  int64_t used_bytes = 0;  ///< In live buffers.
};

/// Holds buffers that nothing needs just now.
class BufferCache {
 public:
  virtual ~BufferCache() = default;
  /// Called from any thread.
  virtual void release_idle() = 0;
};

/// Thread-safe.
class Device {
 public:
  /// The shared device of the adapter with this id. Opening takes some 170 ms, so it is kept until it is lost.
  static std::shared_ptr<Device> open(int id);

  /// Replaces the shared device by a new one, which has the fault for as long as `armed` is held.
  static std::shared_ptr<Device> open_faulty(int id, const Fault& fault, std::shared_ptr<void>& armed);

  /// Stops keeping the shared devices that nobody holds. For a library that is about to be unloaded.
  static void close_unused();

  /// A device that is not shared. The adapter is one of `adapters()`, and its traits may have been lowered.
  explicit Device(const Adapter& adapter);
  explicit Device(std::shared_ptr<Context> context);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  [[nodiscard]] const Adapter& adapter() const;
  [[nodiscard]] const Traits& traits() const { return adapter().traits; }
  [[nodiscard]] Counters counters() const;
  /// The most work for one submission. It falls if the device turns out to be slower than its profile says.
  [[nodiscard]] double flops_per_submission() const;

  /// A lost device fails all work. `open` then gives a new one.
  [[nodiscard]] bool lost() const;

  /// Calls the driver only when no block has room. Zero bytes are allowed. Throws `OutOfMemory`.
  std::shared_ptr<Buffer> allocate(int64_t bytes, Placement placement = Placement::kDevice);

  /// For as long as it lives, the cache is emptied before an allocation fails.
  void add_cache(std::weak_ptr<BufferCache> cache);

  /// Lets queued work finish and release what it holds, if it can. Failures are left for the work's owner to hear of.
  void drain() noexcept;

  /// Returns the spare, empty blocks and the idle command buffers to the driver.
  void trim();
  /// From now on `trim` does nothing, and spare blocks go back only when there are too many or memory is short.
  void keep_blocks() { keeps_blocks_ = true; }

  /// What is left of the driver's budget for device memory.
  [[nodiscard]] int64_t available_bytes() const;
  /// The driver's own count of this process's device memory, pipelines and command buffers included where it has one.
  [[nodiscard]] int64_t process_bytes() const;

  /// One for each source. Missing ones are built in parallel.
  std::vector<std::shared_ptr<const Pipeline>> pipelines(std::span<const ShaderSource> sources, const DiskCache& disk);

  std::shared_ptr<Recording> record(std::span<const Command> commands, bool timestamps);

  [[nodiscard]] Queue& queue() { return *queue_; }

  /// The Vulkan side, whose function table is where tests inject faults.
  [[nodiscard]] Context& context() { return *context_; }
  [[nodiscard]] const std::shared_ptr<Context>& shared_context() { return context_; }

 private:
  void make_room();

  std::shared_ptr<Context> context_;
  std::unique_ptr<Memory> memory_;
  std::unique_ptr<PipelineCache> pipelines_;
  std::shared_ptr<CommandPool> command_pool_;
  std::unique_ptr<Queue> queue_;
  std::atomic<bool> keeps_blocks_ = false;
  std::mutex caches_mutex_;
  std::vector<std::weak_ptr<BufferCache>> caches_;
};

}  // namespace ortvk::gpu
