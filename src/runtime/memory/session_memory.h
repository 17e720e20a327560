// The device memory that one session holds, which `memory_limit` bounds.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "gpu/memory/buffer.h"

namespace ortvk::gpu {
class Device;
}

namespace ortvk::runtime {

class ScratchPool;

/// Thread-safe.
class SessionMemory {
 public:
  SessionMemory(std::shared_ptr<gpu::Device> device, std::optional<int64_t> limit);
  SessionMemory(const SessionMemory&) = delete;
  SessionMemory& operator=(const SessionMemory&) = delete;
  ~SessionMemory();

  [[nodiscard]] const std::shared_ptr<gpu::Device>& device() const { return device_; }
  [[nodiscard]] bool limited() const { return limit_.has_value(); }

  /// The device's pool, or under a limit one of the session's own, so that idle scratch memory counts too.
  [[nodiscard]] const std::shared_ptr<ScratchPool>& scratch() const { return scratch_; }

  /// The buffer counts against the limit until it is destroyed. Throws `gpu::OutOfMemory` if it does not fit even
  /// after queued work has finished and idle scratch memory is gone.
  std::shared_ptr<gpu::Buffer> allocate(int64_t bytes, gpu::Placement placement = gpu::Placement::kDevice);

  /// What is left under the limit and on the device.
  [[nodiscard]] int64_t available_bytes() const;

  /// Returns idle scratch memory and the device's spare blocks to the driver.
  void shrink();

 private:
  struct Charge;

  /// Adds the bytes to `held_` if they fit. Gives what was available before.
  int64_t reserve(int64_t bytes);

  std::shared_ptr<gpu::Device> device_;
  std::optional<int64_t> limit_;
  std::shared_ptr<ScratchPool> scratch_;
  std::shared_ptr<std::atomic<int64_t>> held_;  ///< Shared with the buffers, since outputs may outlive the session.
};

}  // namespace ortvk::runtime
