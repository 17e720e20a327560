#include <set>

#include "passes/inlining.h"
#include "passes/passes.h"

namespace ortvk::passes {

void place_outputs(ir::Graph& graph) {
  std::set<ir::ValueId> taken;
  for (const auto& output : graph.outputs) taken.insert(output.value);
  std::set<ir::ValueId> written;
  for (auto& output : graph.outputs) {
    const ir::Node& node = graph[output.value];
    if (node.is<ir::Map>() && reads_in_order(graph, node.result, node.shape)) {
      ir::Node& source = graph[node.result->id];
      if (source.is_computed() && source.type == node.type && taken.insert(node.result->id).second) {
        source.absorb_origins(node);
        output.value = node.result->id;
      }
    }
    const ir::Node& stored = graph[output.value];
    if (stored.is_computed() && written.insert(output.value).second) continue;
    output.value = graph.add({.type = stored.type,
                              .shape = stored.shape,
                              .op = ir::Map{},
                              .result = graph.load(output.value, ir::axes_over(stored.shape)),
                              .origin = stored.origin});
  }
}

}  // namespace ortvk::passes
