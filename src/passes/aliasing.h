// Which of a graph's outputs may share their memory with an input.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "ir/graph.h"

namespace ortvk::passes {

/// An output that is an input with a range written, after all else has read that input.
struct Alias {
  size_t input = 0;
  size_t output = 0;
  ir::ValueId base = 0;
  ir::ValueId value = 0;
  size_t axis = 0;
  ir::Size count;            ///< The places along the axis that are written.
  ir::Size read;             ///< No place from this one on is read before it is written.
  const char* overrun = "";  ///< The error if the written range starts after that.
  bool scattered = false;    ///< As for `ir::Append`.
};

/// The nodes that the outputs need, each after its operands, with those that may be aliases as late as can be.
std::vector<ir::ValueId> order_with_aliases_last(const ir::Graph& graph);

std::vector<Alias> find_aliases(const ir::Graph& graph, std::span<const ir::ValueId> order);

}  // namespace ortvk::passes
