// Device memory as the runtime sees it: its identity, its allocator, the copies, and tensors that lie in it.
#pragma once

#include <memory>
#include <span>

#include "provider/ort.h"
#include "runtime/tensor.h"

namespace ortvk::gpu {
class Device;
}

namespace ortvk::runtime {
class TensorMemory;
}

namespace ortvk::provider {

/// "VK". The runtime tells memories apart by vendor and index alone, so under the card's PCI vendor ours would pass
/// for CUDA's or ROCm's.
inline constexpr uint32_t kVendorId = 0x564B;

Owned<OrtMemoryInfo> make_memory_info(int device_id);

/// The runtime lets a run option shrink only allocators of API version 25, which appended one function.
struct ShrinkableAllocator : OrtAllocator {
  static constexpr uint32_t kVersion = ORT_API_VERSION < 25 ? 25 : ORT_API_VERSION;
#if ORT_API_VERSION < 25
  OrtStatus*(ORT_API_CALL* Shrink)(OrtAllocator* self);
#endif
};

class Allocator : public ShrinkableAllocator, public RuntimeBound {
 public:
  /// Once `on_host` is set, if there is one, new tensors lie in host memory, though the runtime is not told.
  explicit Allocator(int device_id, std::shared_ptr<const bool> on_host = nullptr);

 private:
  int device_id_;
  std::shared_ptr<const bool> on_host_;
  Owned<OrtMemoryInfo> info_;
  std::shared_ptr<runtime::TensorMemory> memory_;
};

/// While one lives, what its thread allocates gets room to double. A tensor that grows with each turn of a Loop then
/// finds the blocks that its earlier turns gave back, and seldom asks the driver.
class Headroom {
 public:
  explicit Headroom(bool wanted);
  Headroom(const Headroom&) = delete;
  Headroom& operator=(const Headroom&) = delete;
  ~Headroom();
};

/// Copies to, from and between all Vulkan devices. Its `Release` deletes it.
OrtDataTransferImpl* make_data_transfer();

/// Copies a scan output of each turn, one after the other, to memory from that device's allocator.
void stack_values(std::span<const OrtValue* const> turns, int device_id, void* output);

enum class Access : uint8_t { kRead, kWrite };

/// A view of the value, which must be on the host or on the device.
runtime::Tensor to_tensor(const OrtValue* value, const gpu::Device& device, Access access);

}  // namespace ortvk::provider
