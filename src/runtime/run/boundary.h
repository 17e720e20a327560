// The memory that one segment's run reads and writes: the caller's where shaders can take it, and copies elsewhere.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "runtime/memory/host_mirrors.h"
#include "runtime/program.h"
#include "runtime/run/frame.h"

namespace ortvk::runtime {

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
