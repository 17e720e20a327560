// Which of a graph's outputs may share their memory with an input.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "ir/graph.h"

namespace ortvk::runtime {

/// An output that only adds to an input, after all else has read that.
struct Extension {
  size_t input = 0;
  size_t output = 0;
  ir::ValueId base = 0;
  ir::ValueId value = 0;
  bool reads_only_used = false;  ///< Whether nothing reads either tensor past its new places.
};

/// The nodes that the outputs need, each after its operands, with appends as late as can be.
std::vector<ir::ValueId> order_with_appends_last(const ir::Graph& graph);

std::vector<Extension> find_extensions(const ir::Graph& graph, std::span<const ir::ValueId> order);

}  // namespace ortvk::runtime
