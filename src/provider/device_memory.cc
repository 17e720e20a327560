#include "provider/device_memory.h"

#include <bit>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <mutex>
#include <new>
#include <utility>

#include "gpu/device.h"
#include "ir/error.h"
#include "ir/shape.h"
#include "runtime/memory/tensor_memory.h"

namespace ortvk::provider {
namespace {

// All are thread-safe.

/// As the runtime's own allocator has it.
constexpr std::align_val_t kAlignment{64};

struct Blocks {
  std::mutex mutex;
  std::map<uintptr_t, size_t> sizes;
};

Blocks& blocks() {
  static auto* const kBlocks = new Blocks;  // Never destroyed, as other threads may run while the process exits.
  return *kBlocks;
}

void* allocate_host_block(size_t size) {
  void* pointer = ::operator new(size, kAlignment);
  const std::scoped_lock lock(blocks().mutex);
  blocks().sizes.emplace(reinterpret_cast<uintptr_t>(pointer), size);
  return pointer;
}

/// Returns false if the pointer is not the start of a block.
bool free_host_block(void* pointer) {
  const std::scoped_lock lock(blocks().mutex);
  if (blocks().sizes.erase(reinterpret_cast<uintptr_t>(pointer)) == 0) return false;
  ::operator delete(pointer, kAlignment);
  return true;
}

bool lies_in_host_block(const void* pointer, int64_t size) {
  const auto address = reinterpret_cast<uintptr_t>(pointer);
  const std::scoped_lock lock(blocks().mutex);
  const auto after = blocks().sizes.upper_bound(address);
  if (after == blocks().sizes.begin()) return false;
  const auto& [start, bytes] = *std::prev(after);
  return address - start + static_cast<size_t>(size) <= bytes;
}

/// An allocator can only return null, so its error waits here until the tensor is used.
std::string& allocation_error() {
  thread_local std::string message;
  return message;
}

bool& wants_headroom() {
  thread_local bool wanted = false;
  return wanted;
}

void* allocate(runtime::TensorMemory& memory, size_t size) {
  if (size > static_cast<size_t>(INT64_MAX) / 2) fail("the size overflows");
  if (wants_headroom()) {
    try {
      return memory.allocate(static_cast<int64_t>(std::bit_ceil(size)));
    } catch (const Error&) {
      // The tensor itself may still fit.
    }
  }
  return memory.allocate(static_cast<int64_t>(size));
}

std::vector<int64_t> shape_of(const OrtValue* value, ONNXTensorElementDataType& element_type) {
  const int64_t* sizes = nullptr;
  const auto rank = get<size_t>(api().GetTensorElementTypeAndShapeDataReference, value, &element_type, &sizes);
  return {sizes, sizes + rank};
}

bool is_host(const OrtMemoryDevice* device) {
  return ep_api().MemoryDevice_GetDeviceType(device) == OrtMemoryInfoDeviceType_CPU ||
         ep_api().MemoryDevice_GetMemoryType(device) == OrtDeviceMemoryType_HOST_ACCESSIBLE;
}

bool is_ours(const OrtMemoryDevice* device) {
  return !is_host(device) && ep_api().MemoryDevice_GetVendorId(device) == kVendorId;
}

struct Storage {
  std::shared_ptr<runtime::TensorMemory> memory;  ///< Null for the host.
  void* data = nullptr;
  int64_t size = 0;
};

/// Of bytes from the device's allocator.
std::shared_ptr<runtime::TensorMemory> memory_of(const void* data, int64_t size, int device_id) {
  return lies_in_host_block(data, size) ? nullptr : runtime::TensorMemory::of(device_id);
}

Storage storage_of(const OrtValue* value) {
  Storage storage;
  // One view serves inputs and outputs; only an output's bytes are ever written.
  storage.data = const_cast<void*>(get<const void*>(api().GetTensorData, value));
  storage.size = static_cast<int64_t>(get<size_t>(api().GetTensorSizeInBytes, value));
  const OrtMemoryDevice* device = ep_api().Value_GetMemoryDevice(value);
  if (is_host(device)) return storage;
  if (!is_ours(device)) fail("a tensor lies in another provider's device memory");
  if (storage.data == nullptr && storage.size != 0) {
    throw gpu::OutOfMemory(
        cat("no device memory could be allocated for a tensor of ", storage.size, " bytes: ", allocation_error()));
  }
  storage.memory = memory_of(storage.data, storage.size, static_cast<int>(ep_api().MemoryDevice_GetDeviceId(device)));
  return storage;
}

void copy_values(const OrtValue* const* sources, OrtValue* const* destinations, size_t count) {
  std::vector<std::shared_ptr<runtime::TensorMemory>> memories;
  std::vector<runtime::TensorCopy> copies;
  for (size_t i = 0; i < count; ++i) {
    const Storage from = storage_of(sources[i]);
    const Storage to = storage_of(destinations[i]);
    if (from.size != to.size) fail("cannot copy a tensor of ", from.size, " bytes into one of ", to.size);
    copies.push_back({from.memory.get(), from.data, to.memory.get(), to.data, from.size});
    memories.insert(memories.end(), {from.memory, to.memory});
  }
  runtime::copy_tensors(copies);
}

struct Transfer : OrtDataTransferImpl, RuntimeBound {
  Transfer() : OrtDataTransferImpl{} {}
};

}  // namespace

Owned<OrtMemoryInfo> make_memory_info(int device_id) {
  // The alignment is part of a memory's identity, and Python's devices have the default one.
  return Owned<OrtMemoryInfo>(get<OrtMemoryInfo*>(api().CreateMemoryInfo_V2, "Vulkan", OrtMemoryInfoDeviceType_GPU,
                                                  kVendorId, device_id, OrtDeviceMemoryType_DEFAULT, size_t{0},
                                                  OrtDeviceAllocator));
}

Allocator::Allocator(int device_id, std::shared_ptr<const bool> on_host)
    : ShrinkableAllocator{},
      device_id_(device_id),
      on_host_(std::move(on_host)),
      info_(make_memory_info(device_id)),
      memory_(runtime::TensorMemory::of(device_id)) {
  version = kVersion;
  Alloc = [](OrtAllocator* self, size_t size) noexcept -> void* {
    try {
      const auto& allocator = *static_cast<Allocator*>(self);
      return allocator.on_host_ && *allocator.on_host_ ? allocate_host_block(size) : allocate(*allocator.memory_, size);
    } catch (const std::exception& error) {
      allocation_error() = error.what();
      return nullptr;
    }
  };
  Reserve = Alloc;
  Shrink = [](OrtAllocator* self) noexcept {
    return with_status<Allocator>(self, [](auto& allocator) { gpu::Device::open(allocator.device_id_)->trim(); });
  };
  Free = [](OrtAllocator* self, void* pointer) noexcept {
    if (!free_host_block(pointer)) static_cast<Allocator*>(self)->memory_->free(pointer);
  };
  Info = [](const OrtAllocator* self) noexcept -> const OrtMemoryInfo* {
    return static_cast<const Allocator*>(self)->info_.get();
  };
}

Headroom::Headroom(bool wanted) { wants_headroom() = wanted; }
Headroom::~Headroom() { wants_headroom() = false; }

OrtDataTransferImpl* make_data_transfer() {
  auto transfer = std::make_unique<Transfer>();
  transfer->ort_version_supported = ORT_API_VERSION;
  transfer->Release = [](OrtDataTransferImpl* self) noexcept { delete static_cast<Transfer*>(self); };
  transfer->CanCopy = [](const OrtDataTransferImpl* self, const OrtMemoryDevice* from,
                         const OrtMemoryDevice* to) noexcept {
    static_cast<const Transfer*>(self)->enter();
    return is_ours(from) ? is_ours(to) || is_host(to) : is_host(from) && is_ours(to);
  };
  transfer->CopyTensors = [](OrtDataTransferImpl* self, const OrtValue** from, OrtValue** to, OrtSyncStream**,
                             size_t count) noexcept {
    return with_status<Transfer>(self, [&](const Transfer&) { copy_values(from, to, count); });
  };
  return transfer.release();
}

void stack_values(std::span<const OrtValue* const> turns, int device_id, void* output) {
  const auto memory = memory_of(output, 0, device_id);
  ONNXTensorElementDataType type{};
  std::vector<Storage> parts;
  std::vector<runtime::TensorCopy> copies;
  for (const OrtValue* turn : turns) {
    if (const auto shape = shape_of(turn, type), first = shape_of(turns.front(), type); shape != first) {
      fail("a scan output has the shape ", ir::Shape(shape.begin(), shape.end()), " in turn ", parts.size(), ", but ",
           ir::Shape(first.begin(), first.end()), " in the first");
    }
    const Storage& part = parts.emplace_back(storage_of(turn));
    if (output == nullptr && part.size != 0)
      fail("no device memory could be allocated for a scan output: ", allocation_error());
    copies.push_back({part.memory.get(), part.data, memory.get(),
                      static_cast<std::byte*>(output) + std::ssize(copies) * part.size, part.size});
  }
  runtime::copy_tensors(copies);
}

runtime::Tensor to_tensor(const OrtValue* value, const gpu::Device& device, Access access) {
  ONNXTensorElementDataType element_type{};
  runtime::Tensor tensor;
  tensor.shape = shape_of(value, element_type);
  const auto type = to_dtype(element_type);
  if (!type) fail("tensors of ONNX element type ", static_cast<int>(element_type), " are not supported");
  tensor.type = *type;

  const Storage storage = storage_of(value);
  if (!storage.memory) {
    tensor.host = storage.data;
  } else if (storage.size != 0) {
    auto range = access == Access::kRead ? storage.memory->for_reading(storage.data, storage.size)
                                         : storage.memory->for_writing(storage.data, storage.size);
    if (range.device.get() != &device) {
      if (device.lost()) fail("the Vulkan device was lost; create a new InferenceSession");
      if (range.device->lost()) fail("a tensor lies on a Vulkan device that was lost; create the tensor again");
      fail("a tensor lies on ", range.device->adapter().name, ", which is not this InferenceSession's device");
    }
    tensor.device = std::move(range.slice);
    tensor.shadow = std::move(range.shadow);
  }
  return tensor;
}

}  // namespace ortvk::provider
