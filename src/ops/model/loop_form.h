// Loop and Scan in the terms that they share. Each lowering is a step of the model.
#pragma once

#include <memory>
#include <vector>

#include "ops/operator.h"

namespace ortvk::ops {

/// A loop carries values from turn to turn. Each turn also adds rows to some *piles*, which become its scan outputs.
struct LoopForm {
  std::shared_ptr<const Subgraph> body;
  size_t first_carried = 0;  ///< Among the body's inputs.
  size_t carried = 0;
  size_t piles = 0;
  size_t scanned = 0;  ///< The node's last inputs, which each turn takes a slice of.

  Lowering start;   ///< From the node's inputs to the most turns, an int64, and the carried values.
  Lowering enter;   ///< From the turn's number, the carried values and the scanned ones to the body's inputs.
  Lowering leave;   ///< From the body's outputs to whether to go on, the carried values, and each pile's new rows.
  Lowering finish;  ///< From the carried values and the piles to the node's outputs. A pile of no turns has no axes.
};

LoopForm read_loop(Attributes& attributes);
LoopForm read_scan(Attributes& attributes);

}  // namespace ortvk::ops
