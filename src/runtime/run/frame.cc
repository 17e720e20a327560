#include "runtime/run/frame.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "ir/error.h"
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

/// Sizes that recur let the device reuse its blocks.
int64_t with_headroom(const Context& context, int64_t bytes) {
  if (context.memory->limited()) return bytes;
  const auto rounded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(bytes)));
  return std::min(rounded, context.traits.capabilities.max_allocation);
}

/// An int64 in host memory that the tensor owns.
Tensor counter(int64_t count) {
  const auto bytes = std::make_shared<std::vector<std::byte>>(sizeof count);
  std::memcpy(bytes->data(), &count, sizeof count);
  return {.type = ir::DType::kI64, .host = bytes->data(), .shadow = bytes};
}

}  // namespace

bool is_aligned_on_device(const Tensor& tensor) {
  return tensor.device.buffer && tensor.device.address() % kAlignment == 0;
}

Tensor& Frame::tensor(ops::Slot slot) {
  if (slot == ops::kRunNumber) return run_number_;
  return slot < std::ssize(inputs_) ? inputs_[static_cast<size_t>(slot)] : left_.at(slot);
}

Tensor Frame::allocate(ops::Slot slot, ir::DType type, std::span<const int64_t> shape) {
  Tensor made{type, {shape.begin(), shape.end()}};
  const int64_t bytes = bytes_of(made);
  const auto before = left_.find(slot);
  const bool grows = before != left_.end() && bytes > bytes_of(before->second);
  made.device = {context_.memory->allocate(grows ? with_headroom(context_, bytes) : bytes), 0, bytes};
  return made;
}

void Frame::pile_up(Tensor& pile, const Tensor& rows) {
  gpu::Queue& queue = context_.device->queue();
  const int64_t held = pile.device.size;
  const int64_t bytes = held + rows.device.size;
  const int64_t limit = context_.traits.capabilities.max_allocation;
  if (bytes > limit)
    fail("a scan output has more than ", limit, " bytes, the most that one buffer of this device holds");
  if (bytes > pile.device.buffer->size()) {
    const gpu::Slice moved{context_.memory->allocate(with_headroom(context_, bytes)), 0, held};
    queue.copy(moved, pile.device);
    pile.device = moved;
  }
  queue.copy({pile.device.buffer, held, rows.device.size}, rows.device);
  pile.device.size = bytes;
  pile.shape.front() += rows.shape.front();
  pile.shadow.reset();
}

void Frame::take_over(const ops::Segment& segment, std::vector<Tensor> outputs, ir::Evaluator& sizes) {
  // All are read before any is replaced, since a loop may swap two.
  std::vector<std::pair<ops::Slot, Tensor>> taken;
  for (const auto& [slot, source] : segment.renamed) taken.emplace_back(slot, tensor(source));
  for (const auto& [slot, count] : segment.counters) taken.emplace_back(slot, counter(sizes.evaluate(count)));
  for (size_t i = 0; i < outputs.size(); ++i) {
    const ops::Slot slot = segment.outputs[i];
    if (segment.piled.contains(slot) && left_.contains(slot)) {
      pile_up(left_[slot], outputs[i]);
    } else {
      taken.emplace_back(slot, std::move(outputs[i]));
    }
  }
  for (auto& [slot, each] : taken) left_[slot] = std::move(each);
  std::erase_if(left_, [&](const auto& held) { return !segment.next->shapes.contains(held.first); });
}

gpu::Slice Frame::on_device(ops::Slot slot, std::span<const gpu::Slice> outputs) {
  Tensor& own = tensor(slot);
  const int64_t bytes = bytes_of(own);
  if (bytes == 0) return {};
  const auto is_overwritten = [&](const gpu::Slice& output) { return overlap(own.device, output); };
  if (is_aligned_on_device(own) && std::none_of(outputs.begin(), outputs.end(), is_overwritten)) return own.device;
  const gpu::Slice copy = whole(context_.memory->allocate(bytes, gpu::Placement::kBoundary));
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
