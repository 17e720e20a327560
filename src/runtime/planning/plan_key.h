// Which of a run's symbols a plan is bound to.
#pragma once

#include <cstddef>
#include <set>
#include <span>
#include <vector>

#include "ir/graph.h"

namespace ortvk::runtime {

/// A symbol that only tells how many integers of an input to sum, such as the length of a decoder's mask, binds no
/// plan. The reductions that need it are elastic: each replay writes their parameters anew.
struct PlanKey {
  PlanKey(const ir::Graph& graph, std::span<const ir::ValueId> order, size_t symbol_count);

  std::vector<bool> binds;  ///< For each symbol.
  std::set<ir::ValueId> elastic;
};

}  // namespace ortvk::runtime
