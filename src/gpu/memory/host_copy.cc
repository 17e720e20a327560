#include "gpu/memory/host_copy.h"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <exception>
#include <tuple>
#include <utility>

#include "gpu/os.h"

namespace ortvk::gpu {
namespace {

/// A smaller copy is over before a helper has woken.
constexpr int64_t kLeastSharedBytes = 1 << 20;
constexpr int64_t kPieceBytes = 64 << 10;
constexpr unsigned kMostThreads = 8;

}  // namespace

/// Pieces go to whoever is free, so a helper that wakes late, or not at all, holds nobody up.
struct HostCopier::Job {
  std::byte* to = nullptr;
  const std::byte* from = nullptr;
  int64_t bytes = 0;
  std::atomic<int64_t> taken = 0;
  std::atomic<int64_t> copied = 0;

  void work() {
    for (int64_t at = taken.fetch_add(kPieceBytes); at < bytes; at = taken.fetch_add(kPieceBytes)) {
      const int64_t length = std::min(kPieceBytes, bytes - at);
      std::memcpy(to + at, from + at, static_cast<size_t>(length));
      copied += length;
    }
  }
};

size_t HostCopier::usual_threads() { return std::min(std::thread::hardware_concurrency() / 2, kMostThreads); }

HostCopier::~HostCopier() {
  if (forked()) {
    std::ignore = helpers_.release();  // They are not in this process, so they can be neither joined nor detached.
  } else if (!helpers_->empty()) {
    offer(nullptr);
    for (std::thread& helper : *helpers_) helper.join();
  }
}

void HostCopier::copy(void* to, const void* from, int64_t bytes) {
  if (bytes < kLeastSharedBytes) {
    std::memcpy(to, from, static_cast<size_t>(bytes));
    return;
  }
  const auto job = std::make_shared<Job>();
  job->to = static_cast<std::byte*>(to);
  job->from = static_cast<const std::byte*>(from);
  job->bytes = bytes;
  offer(job);
  job->work();
  while (job->copied < bytes) std::this_thread::yield();
}

void HostCopier::offer(std::shared_ptr<Job> job) {
  const std::scoped_lock lock(mutex_);
  job_ = std::move(job);
  ++offers_;
  offers_.notify_all();
  try {
    while (job_ != nullptr && helpers_->size() + 1 < threads_) helpers_->emplace_back([this] { help(); });
  } catch (const std::exception&) {
    return;  // The job has begun, and the caller can finish it alone.
  }
}

void HostCopier::help() {
  while (true) {
    std::unique_lock lock(mutex_);
    const std::shared_ptr<Job> job = job_;
    const int seen = offers_;
    lock.unlock();
    if (job == nullptr) return;
    job->work();
    offers_.wait(seen);
  }
}

}  // namespace ortvk::gpu
