// A subgraph after loading: a list of steps that read and write numbered slots.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "ir/graph.h"
#include "ops/model/node.h"

namespace ortvk::ops {

class Call;
struct Outputs;

/// A named value of the model. The subgraph's inputs are the first slots, in order.
using Slot = int64_t;
inline constexpr Slot kAbsent = -1;

struct Step {
  ir::Origin origin;
  std::function<Outputs(Call&)> lower;
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;
  std::vector<ir::DType> output_types;  ///< As far as the model declares them.
  /// The step that follows, a later one except at a loop's tail. The branches of an If lie one after the other.
  size_t next = 0;
  /// Set on the step that tests an If's condition, which is its one input. That step has no lowering.
  std::optional<size_t> next_if_false;
  std::optional<size_t> loop;  ///< Set on a loop's start, head and tail.
};

/// A Loop or a Scan. Its start is the step before its head, and the step after its tail gives the node's outputs.
struct Loop {
  size_t head = 0;  ///< Tests whether another turn follows, and gives its number. It has no lowering.
  size_t tail = 0;
  // Two int64 scalars, which stay on the host.
  Slot turn = 0;
  Slot trips = 0;
  std::vector<Slot> carried;
  std::vector<std::vector<Dimension>> carried_shapes;  ///< As the body declares them.
  std::vector<Slot> piles;
  // The slots that each turn defines anew.
  Slot first_own = 0;
  Slot end_own = 0;
};

struct Model {
  struct Weight {
    ir::Hash key;
    ir::DType type = ir::DType::kF32;
    std::vector<int64_t> shape;
    bool is_zero = false;  ///< Known only of lists of narrow integers, as zero points are.
  };

  std::vector<ValueInfo> inputs;
  std::vector<Slot> outputs;
  std::map<Slot, Weight> weights;
  std::vector<Step> steps;
  std::vector<Loop> loops;  ///< An outer one before those within it.
  /// For each slot, the last step that reads it; for an output, the number of steps.
  std::vector<size_t> last_use;
};

/// `store` takes each initializer in, and returns the key under which it can be found.
Model load_model(const Subgraph& subgraph, const std::function<ir::Hash(const Initializer&)>& store);

}  // namespace ortvk::ops
