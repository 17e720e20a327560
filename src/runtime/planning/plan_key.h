// Which of a run's symbols a plan is bound to.
#pragma once

#include <cstddef>
#include <set>
#include <span>
#include <vector>

#include "ir/graph.h"

namespace ortvk::runtime {

/// A symbol binds no plan if only nodes that may be late need it. Each replay writes their parameters anew.
struct PlanKey {
  PlanKey(const ir::Graph& graph, std::span<const ir::ValueId> order, size_t symbol_count);

  std::vector<bool> binds;  ///< For each symbol.
  std::set<ir::ValueId> late;
};

}  // namespace ortvk::runtime
