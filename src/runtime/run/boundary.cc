#include "runtime/run/boundary.h"

#include <algorithm>

#include "runtime/run/run_scope.h"

namespace ortvk::runtime {

using kernels::Aliasing;

namespace {

Aliasing way_between(const Tensor& input, const Tensor& output) {
  if (bytes_of(output) == 0) return Aliasing::kApart;
  if (output.host != nullptr) return output.host == input.host ? Aliasing::kJournaled : Aliasing::kApart;
  const bool coincide = input.device.buffer == output.device.buffer && input.device.offset == output.device.offset;
  return coincide && is_aligned_on_device(output) ? Aliasing::kInPlace : Aliasing::kApart;
}

/// The widest load or store.
constexpr uint64_t kAlignment = 16;
/// When the host must wait for one value anyway, it takes along all tensors up to this size.
constexpr int64_t kSmallBytes = 256;

bool overlap(const gpu::Slice& a, const gpu::Slice& b) {
  return a.buffer == b.buffer && a.offset < b.offset + b.size && b.offset < a.offset + a.size;
}

}  // namespace

Boundary::Boundary(const Context& context, const Program& program, Frame& frame, ir::Evaluator& sizes,
                   const OutputAllocator& allocate)
    : context_(context), program_(program), frame_(frame), sizes_(sizes) {
  for (const auto& output : program.graph().outputs) {
    // Here and not only in the plan, so that a tensor which is too large is never allocated.
    count_bytes(program.graph(), output.value, sizes, context.traits.capabilities);
    outputs_.push_back(allocate(outputs_.size(), sizes.evaluate(output.shape)));
  }
  for (const passes::Alias& alias : program.aliases()) {
    ways_.push_back(way_between(frame.tensor(program.segment().inputs[alias.input].slot), outputs_[alias.output]));
  }
}

std::vector<gpu::Slice> Boundary::place(const Plan& plan, Mirrors& mirrors) {
  const size_t input_count = plan.reads_input.size();
  std::vector<gpu::Slice> slices(input_count + outputs_.size());
  for (size_t i = 0; i < ways_.size(); ++i) {
    const passes::Alias& alias = program_.aliases()[i];
    const Tensor& output = outputs_[alias.output];
    if (ways_[i] == Aliasing::kInPlace) slices[alias.input] = output.device;
    if (ways_[i] != Aliasing::kJournaled) continue;
    const MirroredWrite& write =
        mirrored_.emplace_back(*context_.memory, mirrors, alias, output.host, program_.graph()[alias.value], sizes_);
    slices[alias.input] = write.mirror();
    slices[input_count + alias.output] = write.journal();
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    gpu::Slice& slice = slices[input_count + i];
    const int64_t bytes = bytes_of(outputs_[i]);
    if (bytes == 0 || slice.buffer) continue;
    if (is_aligned_on_device(outputs_[i])) {
      slice = outputs_[i].device;
    } else {
      slice = whole(context_.memory->allocate(bytes, gpu::Placement::kBoundary));
      detours_.emplace_back(&outputs_[i], slice);
    }
  }
  for (size_t i = 0; i < input_count; ++i) {
    if (!plan.reads_input[i] || slices[i].buffer) continue;
    slices[i] = frame_.on_device(program_.segment().inputs[i].slot, std::span(slices).subspan(input_count));
  }
  return slices;
}

void Boundary::deliver() {
  gpu::Queue& queue = context_.device->queue();
  std::vector<gpu::Download> downloads;
  for (const auto& [output, written] : detours_) {
    if (output->device.buffer) {
      RunScope::after_wait(context_.device, queue.copy(output->device, written), {});
    } else {
      downloads.push_back({written, output->host});
    }
  }
  if (downloads.empty() && mirrored_.empty()) return;
  queue.download(downloads, RunScope::spins());
  RunScope::settle();
  for (MirroredWrite& write : mirrored_) write.finish();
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
