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
  std::vector<ir::DType> output_types;
  /// The step that follows, always a later one. The branches of an If lie one after the other.
  size_t next = 0;
  /// Set on the step that tests an If's condition, which is its one input. That step has no lowering.
  std::optional<size_t> next_if_false;
};

struct Model {
  struct Weight {
    ir::Hash key;
    ir::DType type = ir::DType::kF32;
    std::vector<int64_t> shape;
  };

  std::vector<ValueInfo> inputs;
  std::vector<Slot> outputs;
  std::map<Slot, Weight> weights;
  std::vector<Step> steps;
  /// For each slot, the last step that reads it; for an output, the number of steps.
  std::vector<size_t> last_use;
};

/// `store` takes each initializer in, and returns the key under which it can be found.
Model load_model(const Subgraph& subgraph, const std::function<ir::Hash(const Initializer&)>& store);

}  // namespace ortvk::ops
