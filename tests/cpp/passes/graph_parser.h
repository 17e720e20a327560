// Reads a graph as `to_string` prints it.
#pragma once

#include <string>

#include "ir/graph.h"

namespace ortvk::passes {

/// Knows inputs, constants, maps, reductions, rows, products, attention and appends. The nodes must be numbered in
/// order, and each is an operation of its own. Needs a trace that has the symbols.
ir::Graph parse_graph(const std::string& text);

}  // namespace ortvk::passes
