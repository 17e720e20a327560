// Finds what a graph computes from constants alone, so that it can be run once.
#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"

namespace ortvk::passes {

struct Foldable {
  ir::ValueId value = 0;
  ir::Hash key;  ///< The same in any graph that computes the same thing from the same constants.
};

/// The computed constants that the rest of the graph reads.
std::vector<Foldable> find_foldable(const ir::Graph& graph);

/// A graph of only what `roots` need, with those as its outputs.
ir::Graph extract(const ir::Graph& graph, std::span<const ir::ValueId> roots);

}  // namespace ortvk::passes
