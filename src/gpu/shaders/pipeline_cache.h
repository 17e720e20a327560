// A device's pipelines by source, so that each is built once however many threads ask for it.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "gpu/hash.h"
#include "gpu/shaders/disk_cache.h"
#include "gpu/shaders/pipeline.h"

namespace ortvk::gpu {

class Context;

/// Thread-safe.
class PipelineCache {
 public:
  static constexpr size_t kDefaultCapacity = 2048;

  /// Past `capacity`, the pipelines that were asked for longest ago are forgotten.
  explicit PipelineCache(std::shared_ptr<Context> context, size_t capacity = kDefaultCapacity)
      : context_(std::move(context)), capacity_(capacity) {}

  std::vector<std::shared_ptr<const Pipeline>> get(std::span<const ShaderSource> sources, const DiskCache& disk);

 private:
  using Key = std::pair<Digest, int>;  ///< The text and the subgroup size.
  using Result = std::shared_future<std::shared_ptr<const Pipeline>>;

  struct Entry {
    Result result;
    uint64_t last_use = 0;
  };

  struct Job {
    Key key;
    const ShaderSource* source = nullptr;
    std::promise<std::shared_ptr<const Pipeline>> promise;
  };

  void build(std::span<Job> jobs, const DiskCache& disk);
  void evict();

  std::shared_ptr<Context> context_;
  size_t capacity_;
  std::mutex mutex_;
  std::map<Key, Entry> entries_;
  uint64_t clock_ = 0;
  std::atomic<int64_t> next_prune_ = 1;  ///< The count of compiles at which the disk cache is next measured.
};

}  // namespace ortvk::gpu
