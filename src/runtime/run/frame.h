// The tensors of one run, as they pass from segment to segment.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "ir/evaluator.h"
#include "ops/model/segment.h"
#include "runtime/memory/weights.h"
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
  /// Memory for what a segment leaves in the slot. One that grows from turn to turn gets a power of two.
  Tensor allocate(ops::Slot slot, ir::DType type, std::span<const int64_t> shape);
  /// Takes what a segment leaves, once its work is queued, and lets go of what no later one reads.
  void take_over(const ops::Segment& segment, std::vector<Tensor> outputs, ir::Evaluator& sizes);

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
  void pile_up(Tensor& pile, const Tensor& rows);

  const Context& context_;
  Weights& weights_;
  std::vector<Tensor> inputs_;
  std::map<ops::Slot, Tensor> left_;
  int64_t run_;
  Tensor run_number_{.type = ir::DType::kI64, .host = &run_};
};

/// Whether shaders can write to the tensor where it is.
bool is_aligned_on_device(const Tensor& tensor);

}  // namespace ortvk::runtime
