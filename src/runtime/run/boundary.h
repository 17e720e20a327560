// The memory that one segment's run reads and writes: the caller's where shaders can take it, and copies elsewhere.
#pragma once

#include <map>
#include <span>
#include <utility>
#include <vector>

#include "ops/model/segment.h"
#include "runtime/memory/host_mirrors.h"
#include "runtime/memory/weights.h"
#include "runtime/program.h"
#include "runtime/tensor.h"

namespace ortvk::runtime {

/// Thrown when the host asks for an element of a tensor that has only a shape.
struct NoData {};

/// The tensors of one run, by slot: the inputs, and what earlier segments left for later ones.
class Frame final : public ops::Environment {
 public:
  Frame(const Context& context, Weights& weights, std::span<const Tensor> inputs, int64_t run = 0)
      : context_(context), weights_(weights), inputs_(inputs.begin(), inputs.end()), run_(run) {}

  Tensor& tensor(ops::Slot slot);
  void set(ops::Slot slot, Tensor tensor) { left_[slot] = std::move(tensor); }
  /// Lets go of what no segment from `entry` on reads.
  void keep_only(const ops::Entry& entry);

  /// The tensor in device memory that shaders can take: aligned, and apart from all of `outputs`.
  gpu::Slice on_device(ops::Slot slot, std::span<const gpu::Slice> outputs);

  ir::DType type_of(ops::Slot slot) override { return tensor(slot).type; }
  std::span<const int64_t> shape_of(ops::Slot slot) override { return tensor(slot).shape; }
  ir::Scalar element(ops::Slot slot, int64_t position) override;
  ir::Scalar weight_element(const ir::Hash& key, ir::DType type, int64_t position) override {
    return weights_.element(key, type, position);
  }

 private:
  void download(Tensor& wanted);

  const Context& context_;
  Weights& weights_;
  std::vector<Tensor> inputs_;
  std::map<ops::Slot, Tensor> left_;
  int64_t run_;
  Tensor run_number_{.type = ir::DType::kI64, .host = &run_};
};

/// Whether shaders can write to the tensor where it is.
bool is_aligned_on_device(const Tensor& tensor);

class Boundary {
 public:
  /// Takes the outputs from `allocate`, and finds those that are the very inputs which they may alias.
  Boundary(const Context& context, const Program& program, Frame& frame, ir::Evaluator& sizes,
           const OutputAllocator& allocate);

  /// One for each of the program's aliases.
  [[nodiscard]] const std::vector<kernels::Aliasing>& ways() const { return ways_; }

  /// The inputs followed by the outputs, as the plan for `ways` takes them. Queues the uploads.
  std::vector<gpu::Slice> place(const Plan& plan, Mirrors& mirrors);
  /// After the replay, moves what was not written where the caller wants it. Waits if that is in host memory.
  void deliver();

 private:
  const Context& context_;
  const Program& program_;
  Frame& frame_;
  ir::Evaluator& sizes_;
  std::vector<Tensor> outputs_;
  std::vector<kernels::Aliasing> ways_;
  std::vector<std::pair<const Tensor*, gpu::Slice>> detours_;
  std::vector<MirroredWrite> mirrored_;
};

}  // namespace ortvk::runtime
