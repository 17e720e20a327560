#include "gpu/shaders/pipeline_cache.h"

#include <algorithm>
#include <exception>
#include <set>
#include <system_error>
#include <thread>

#include "gpu/shaders/pipeline_builder.h"

namespace ortvk::gpu {
namespace {

constexpr size_t kMaxThreads = 16;
/// Measuring the disk cache visits every file, so it is not done after each compile.
constexpr int64_t kCompilesBetweenPrunes = 128;

/// Calls `work`, which must not throw, on up to `count` threads at once. This thread is one of them.
template <class Work>
void run_on_threads(size_t count, const Work& work) {
  count = std::min({count, kMaxThreads, size_t{std::thread::hardware_concurrency()}});
  std::vector<std::thread> threads;
  threads.reserve(count);
  try {
    while (threads.size() + 1 < count) threads.emplace_back(work);
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the threads that did start do all the work.
  }
  work();
  for (std::thread& thread : threads) thread.join();
}

}  // namespace

std::vector<std::shared_ptr<const Pipeline>> PipelineCache::get(std::span<const ShaderSource> sources,
                                                                const DiskCache& disk) {
  std::vector<Key> keys;
  keys.reserve(sources.size());
  for (const ShaderSource& source : sources) keys.emplace_back(digest(source.text), source.subgroup_size);

  std::vector<Result> results;
  results.reserve(sources.size());
  std::vector<Job> jobs;
  std::set<Key> building;
  {
    const std::scoped_lock lock(mutex_);
    for (size_t i = 0; i < sources.size(); ++i) {
      Entry& entry = entries_[keys[i]];
      // A pipeline does not keep what it was built from.
      if (!entry.result.valid() || (disk.gathers() && !building.contains(keys[i]))) {
        building.insert(keys[i]);
        jobs.push_back({keys[i], &sources[i], {}});
        entry.result = jobs.back().promise.get_future().share();
      }
      entry.last_use = ++clock_;
      results.push_back(entry.result);
    }
    evict();
  }
  if (!jobs.empty()) build(jobs, disk);

  std::vector<std::shared_ptr<const Pipeline>> pipelines;
  pipelines.reserve(results.size());
  for (const Result& result : results) pipelines.push_back(result.get());
  return pipelines;
}

void PipelineCache::build(std::span<Job> jobs, const DiskCache& disk) {
  // The longest first, so that no thread starts a slow one when the others are nearly done.
  std::ranges::sort(jobs, std::greater{}, [](const Job& job) { return job.source->text.size(); });
  std::atomic<size_t> next = 0;
  run_on_threads(jobs.size(), [&] {
    for (size_t i = next++; i < jobs.size(); i = next++) {
      Job& job = jobs[i];
      try {
        job.promise.set_value(build_pipeline(context_, *job.source, disk));
      } catch (...) {
        // The failure may pass, so it is not remembered.
        const std::scoped_lock lock(mutex_);
        entries_.erase(job.key);
        job.promise.set_exception(std::current_exception());
      }
    }
  });

  const int64_t compiles = context_->tally.shader_compiles;
  if (disk.enabled() && compiles >= next_prune_) {
    next_prune_ = compiles + kCompilesBetweenPrunes;
    disk.prune();
  }
}

void PipelineCache::evict() {
  while (entries_.size() > capacity_) {
    entries_.erase(std::ranges::min_element(entries_, {}, [](const auto& entry) { return entry.second.last_use; }));
  }
}

}  // namespace ortvk::gpu
