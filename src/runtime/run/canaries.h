// Known bytes on both sides of the tensors that a run writes, which show afterwards whether a shader wrote past one.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "runtime/context.h"
#include "runtime/planning/plan.h"

namespace ortvk::runtime {

/// Those of one run.
class Canaries {
 public:
  /// On each side of a tensor, from its very first and last byte.
  static constexpr int64_t kBytes = 1024;

  /// Fills the tensor, and the canaries that its buffer must have room for, with NaN bits.
  void surround(gpu::Queue& queue, const gpu::Slice& tensor, std::string writers);
  /// Surrounds all that the plan writes, apart from aliases. The caller's outputs have no room, so
  /// this gives a boundary in which others stand in for them.
  std::vector<gpu::Slice> surround(const Context& context, const Plan& plan, const ir::Graph& graph,
                                   const Scratch& scratch, std::span<const gpu::Slice> boundary);

  /// After the run has been queued, queues the copies of the outputs to the caller and of the canaries to the host.
  gpu::Ticket collect(gpu::Device& device);
  /// Once that ticket is reached, fails if any canary has changed.
  void check() const;

 private:
  struct Watched {
    gpu::Slice tensor;
    std::string writers;
  };

  std::vector<Watched> watched_;
  std::vector<std::pair<gpu::Slice, gpu::Slice>> stand_ins_;  ///< The caller's output, and what is written for it.
  std::shared_ptr<gpu::Buffer> collected_;
};

}  // namespace ortvk::runtime
