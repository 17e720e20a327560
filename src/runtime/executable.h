// A subgraph that is ready to run.
#pragma once

#include <memory>
#include <span>

#include "gpu/device.h"
#include "ir/dtype.h"
#include "ops/model/node.h"
#include "runtime/context.h"
#include "runtime/tensor.h"

namespace ortvk::runtime {

/// The types that the device can compute with.
ir::TypeSet device_types(const gpu::Capabilities& capabilities);

class Executable {
 public:
  /// Uploads the weights, and compiles now if the inputs' shapes are fixed.
  Executable(const Context& context, const ops::Subgraph& subgraph);
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;
  ~Executable();

  /// Queues the work, which `RunScope` waits for. Outputs in host memory are complete on return. Thread-safe.
  void run(std::span<const Tensor> inputs, const OutputAllocator& allocate) const;

 private:
  class State;

  int64_t weight_bytes_;
  std::unique_ptr<State> state_;
};

}  // namespace ortvk::runtime
