#include "runtime/run/frame.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "runtime/run/run_scope.h"

namespace ortvk::runtime {
namespace {

/// The widest load or store.
constexpr uint64_t kAlignment = 16;
/// When the host must wait for one value anyway, it takes along all tensors up to this size.
constexpr int64_t kSmallBytes = 256;

bool overlap(const gpu::Slice& a, const gpu::Slice& b) {
  return a.buffer == b.buffer && a.offset < b.offset + b.size && b.offset < a.offset + a.size;
}

}  // namespace

int64_t bytes_of(const Tensor& tensor) {
  return byte_size(tensor.type,
                   std::accumulate(tensor.shape.begin(), tensor.shape.end(), int64_t{1}, std::multiplies<>()));
}

bool is_aligned_on_device(const Tensor& tensor) {
  return tensor.device.buffer && tensor.device.address() % kAlignment == 0;
}

Tensor& Frame::tensor(ops::Slot slot) {
  if (slot == ops::kRunNumber) return run_number_;
  return slot < std::ssize(inputs_) ? inputs_[static_cast<size_t>(slot)] : left_.at(slot);
}

void Frame::keep_only(const ops::Entry& entry) {
  std::erase_if(left_, [&](const auto& held) { return !entry.shapes.contains(held.first); });
}

gpu::Slice Frame::on_device(ops::Slot slot, std::span<const gpu::Slice> outputs) {
  Tensor& own = tensor(slot);
  const int64_t bytes = bytes_of(own);
  if (bytes == 0) return {};
  const auto is_overwritten = [&](const gpu::Slice& output) { return overlap(own.device, output); };
  if (is_aligned_on_device(own) && std::none_of(outputs.begin(), outputs.end(), is_overwritten)) return own.device;
  const gpu::Slice copy = whole(context_.memory->allocate(bytes));
  if (own.device.buffer) {
    context_.device->queue().copy(copy, own.device);
  } else {
    context_.device->queue().upload(copy, own.host);
  }
  return own.device = copy;
}

ir::Scalar Frame::element(ops::Slot slot, int64_t position) {
  Tensor& own = tensor(slot);
  if (own.host != nullptr) {
    return read_element({static_cast<const std::byte*>(own.host), static_cast<size_t>(bytes_of(own))}, own.type,
                        position);
  }
  if (!own.shadow) download(own);
  return read_element(*own.shadow, own.type, position);
}

void Frame::download(Tensor& wanted) {
  if (!wanted.device.buffer) throw NoData();
  std::vector<gpu::Download> downloads;
  const auto take = [&](Tensor& tensor) {
    if (tensor.shadow || tensor.host != nullptr || !tensor.device.buffer) return;
    if (&tensor != &wanted && tensor.device.size > kSmallBytes) return;
    const auto shadow = std::make_shared<std::vector<std::byte>>(static_cast<size_t>(tensor.device.size));
    downloads.push_back({tensor.device, shadow->data()});
    tensor.shadow = shadow;
  };
  std::for_each(inputs_.begin(), inputs_.end(), take);
  for (auto& [slot, tensor] : left_) take(tensor);
  context_.device->queue().download(downloads, RunScope::spins());
  RunScope::settle();
}

}  // namespace ortvk::runtime
