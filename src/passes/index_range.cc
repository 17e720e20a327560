#include <string>

#include "ir/error.h"
#include "passes/passes.h"

namespace ortvk::passes {

void check_index_range(const ir::Graph& graph) {
  for (const ir::ValueId value : graph.order()) {
    const ir::Node& node = graph[value];
    if (node.origin < 0) continue;
    const std::string& name = graph.origins.at(static_cast<size_t>(node.origin)).name;
    for (const ir::Size& extent : node.shape) {
      if (extent <= ir::kMaxElements) continue;
      fail("node '", name, "' has a tensor of ", node.type, node.shape, ", and the limit is ", ir::kMaxElements,
           " elements");
    }
    // These count along all their further axes with one index.
    if (!node.is<ir::Reduce>() && !node.is<ir::Product>() && !node.is<ir::Scatter>()) continue;
    const ir::Shape domain = node.domain();
    const ir::Shape further(domain.begin() + std::ssize(node.shape), domain.end());
    if (ir::product(further) > ir::kMaxElements) {
      fail("node '", name, "' combines ", further, " terms, and the limit is ", ir::kMaxElements);
    }
  }
}

}  // namespace ortvk::passes
