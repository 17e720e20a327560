// Copies between the caller's memory and memory that the device can reach.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace ortvk::gpu {

/// One core moves far less than the bus does, so a large copy is shared among a few threads. They start with the first
/// such copy and sleep between copies, since starting them anew would take as long as the copy. Thread-safe.
class HostCopier {
 public:
  /// `threads` includes the caller's. By default it suits the machine.
  explicit HostCopier(size_t threads = usual_threads()) : threads_(threads) {}
  HostCopier(const HostCopier&) = delete;
  HostCopier& operator=(const HostCopier&) = delete;
  ~HostCopier();

  /// Like `memcpy`.
  void copy(void* to, const void* from, int64_t bytes);

 private:
  struct Job;

  static size_t usual_threads();
  void offer(std::shared_ptr<Job> job);
  void help();

  size_t threads_;
  std::mutex mutex_;
  std::shared_ptr<Job> job_;  ///< The latest. None ends the helpers.
  std::atomic<int> offers_ = 0;
  std::unique_ptr<std::vector<std::thread>> helpers_ = std::make_unique<std::vector<std::thread>>();
};

}  // namespace ortvk::gpu
