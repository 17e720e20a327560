// The primitive of recurrent layers, whose steps each need the one before.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "ir/expr.h"
#include "ir/shape.h"

namespace ortvk::ir {

enum class Reduction : uint8_t;

/// Carries a few states, tensors of one shape and float type, through a number of steps. The node's shape is
/// [steps, kept states, state's shape...], and local 0 of its result is that state's element after that step. Only the
/// result may depend on axis 1.
struct Recurrence {
  /// A part of a step, which sees all that the part before it wrote.
  struct Phase {
    Reduction reduction{};
    size_t axis = 0;  ///< The node's axis along which the terms read the states.
    /// Local i is state i's element with the phase's own loop axis in place of `axis`.
    std::vector<Expr> terms;
    /// The new element of each state. The locals are the states' elements, then the terms' totals.
    std::vector<Expr> updates;
  };
  static constexpr size_t kMostPhases = 3;

  Shape extents;  ///< Of the loop axes after the node's own, one for each phase.
  std::vector<Phase> phases;
  std::vector<Expr> initial;  ///< Each state's element before the first step.
};

}  // namespace ortvk::ir
