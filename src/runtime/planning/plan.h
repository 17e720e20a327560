// A schedule bound to one set of sizes: its dispatches in order, with their barriers, and a place for every tensor.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "gpu/memory/buffer.h"
#include "runtime/planning/schedule.h"

namespace ortvk::runtime {

/// The memory behind one of a dispatch's buffers.
struct Region {
  enum class Kind : uint8_t { kWeight, kScratch, kBoundary, kStatus };

  Kind kind = Kind::kWeight;
  size_t index = 0;    ///< A block of scratch, or one of the inputs followed by the outputs.
  int64_t offset = 0;  ///< In that block; for a weight, its address.
  int64_t bytes = 0;
  bool written = false;
};

struct Step {
  ir::ValueId value = 0;
  const kernels::Dispatch* dispatch = nullptr;
  std::shared_ptr<const gpu::Pipeline> pipeline;
  int64_t groups = 0;
  std::vector<Region> regions;
  std::vector<uint32_t> scalars;
  bool barrier = false;  ///< Before it.
  bool late = false;     ///< Whether each replay works out the scalars anew.
  bool sliced = false;   ///< Whether it takes several submissions.
  double flops = 0;
  double bytes = 0;  ///< That it must move at least.
  std::optional<Details> details;

  /// In operations, of which some ten take as long as moving a byte.
  [[nodiscard]] double cost() const { return flops + 10 * bytes; }
};

/// Points into its schedule.
struct Plan {
  std::vector<Step> steps;
  std::vector<int64_t> scratch_bytes;  ///< For each block.
  int64_t live_bytes = 0;              ///< Of the scratch tensors, the most that are alive at once.
  size_t output_count = 0;
  std::vector<bool> reads_input;  ///< False for an input of which only the host needs anything.
  bool can_fail = false;          ///< Whether a shader may set the status word.
};

using WeightBuffers = std::map<ir::ValueId, std::shared_ptr<gpu::Buffer>>;

/// `ways` has one for each of the schedule's aliases, or none if all lie apart. An output that is not apart lies at
/// its input's place in the boundary, and its own place is that of its journal.
Plan make_plan(const Context& context, Schedule& schedule, size_t input_count, const WeightBuffers& weights,
               ir::Evaluator& sizes, std::span<const kernels::Aliasing> ways);

/// Fails if two steps with no barrier between them touch the same bytes and one writes. It knows only the steps'
/// regions, and nothing of how they were scheduled or placed.
void check_barriers(const std::vector<Step>& steps);

}  // namespace ortvk::runtime
