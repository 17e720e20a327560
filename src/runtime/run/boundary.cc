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

}  // namespace ortvk::runtime
