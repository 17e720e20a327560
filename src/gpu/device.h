// An open device: the source of buffers, pipelines and recordings, and the owner of the queue.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "gpu/adapter.h"
#include "gpu/buffer.h"
#include "gpu/pipeline.h"
#include "gpu/queue.h"
#include "gpu/recording.h"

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

/// Thread-safe.
class Device {
 public:
  /// The shared device of the adapter with this id. Opening takes some 170 ms, so it is kept until it is lost.
  static std::shared_ptr<Device> open(int id);

  /// Stops keeping the shared devices that nobody holds. For a library that is about to be unloaded.
  static void close_unused();

  /// A device that is not shared. The adapter is one of `adapters()`, and its traits may have been lowered.
  explicit Device(const Adapter& adapter);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  [[nodiscard]] const Adapter& adapter() const;
  [[nodiscard]] const Traits& traits() const { return adapter().traits; }
  [[nodiscard]] Counters counters() const;

  /// A lost device fails all work. `open` then gives a new one.
  [[nodiscard]] bool lost() const;

  /// Calls the driver only when no block has room. Zero bytes are allowed. Throws `OutOfMemory`.
  std::shared_ptr<Buffer> allocate(int64_t bytes, Placement placement = Placement::kDevice);

  /// Returns the spare, empty blocks to the driver.
  void trim();

  /// What is left of the driver's budget for device memory.
  [[nodiscard]] int64_t available_bytes() const;

  /// One for each source. Missing ones are built in parallel. An empty `cache_dir` turns the disk cache off.
  std::vector<std::shared_ptr<const Pipeline>> pipelines(std::span<const ShaderSource> sources,
                                                         const std::filesystem::path& cache_dir);

  std::shared_ptr<Recording> record(std::span<const Command> commands, bool timestamps);

  [[nodiscard]] Queue& queue() { return *queue_; }

  /// The Vulkan side, whose function table is where tests inject faults.
  [[nodiscard]] Context& context() { return *context_; }

 private:
  std::shared_ptr<Context> context_;
  std::unique_ptr<Memory> memory_;
  std::unique_ptr<PipelineCache> pipelines_;
  std::shared_ptr<CommandPool> command_pool_;
  std::unique_ptr<Queue> queue_;
};

}  // namespace ortvk::gpu
