#include "gpu/host_copy.h"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstring>
#include <system_error>
#include <thread>
#include <vector>

namespace ortvk::gpu {
namespace {

/// Starting a thread takes about as long as copying a quarter of this.
constexpr int64_t kBytesPerThread = 1 << 20;
constexpr int64_t kPieceBytes = 128 << 10;
constexpr int64_t kMostThreads = 8;

}  // namespace

void copy_on_host(void* to, const void* from, int64_t bytes) {
  static const int64_t kThreads = std::min<int64_t>(std::thread::hardware_concurrency() / 2, kMostThreads);
  // Pieces go to whoever is free, so a thread that starts late, or not at all, holds nobody up.
  std::atomic<int64_t> next = 0;
  const auto work = [&] {
    for (int64_t at = next.fetch_add(kPieceBytes); at < bytes; at = next.fetch_add(kPieceBytes)) {
      const auto length = static_cast<size_t>(std::min(kPieceBytes, bytes - at));
      std::memcpy(static_cast<std::byte*>(to) + at, static_cast<const std::byte*>(from) + at, length);
    }
  };
  std::vector<std::jthread> helpers;
  for (int64_t count = std::min(bytes / kBytesPerThread, kThreads); count > 1; --count) {
    try {
      helpers.emplace_back(work);
    } catch (const std::system_error&) {
      break;
    }
  }
  work();
}

}  // namespace ortvk::gpu
