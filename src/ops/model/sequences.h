// Takes away the sequences that are only built and then concatenated, so that their elements stay on the device.
#pragma once

#include <cstddef>
#include <vector>

#include "ops/model/node.h"

namespace ortvk::ops {

// Attributes that the rewritten nodes get.
inline constexpr const char* kSequenceAxes = "sequence_axes";  ///< Of a Loop's last outputs, which were sequences.
inline constexpr const char* kSequenceNewAxes = "sequence_new_axes";
inline constexpr const char* kFromLoops = "from_loops";  ///< For each of a join's inputs, whether it is such an output.

/// The numbers of the nodes that build one sequence and concatenate it. They must run together.
using Chain = std::vector<size_t>;

/// A ConcatFromSequence then has the elements as its inputs, and a Loop that appended gives its own concatenated. The
/// other nodes of a chain keep their places, with an empty `op_type`. Bodies are left as they are, but for such a
/// Loop's.
std::vector<Chain> join_sequences(Subgraph& graph);

}  // namespace ortvk::ops
