#include <algorithm>

#include "ir/rewrite.h"
#include "passes/passes.h"

namespace ortvk::passes {

void mark_late_sums(ir::Graph& graph) {
  const std::vector<ir::ValueId> order = graph.order();
  if (std::ranges::none_of(order, [&](ir::ValueId value) { return graph[value].is<ir::Attention>(); })) return;
  for (const ir::ValueId value : order) {
    auto* reduce = std::get_if<ir::Reduce>(&graph[value].op);
    if (reduce == nullptr || reduce->reduction != ir::Reduction::kSum || !is_integer(reduce->term.type())) continue;
    // One workgroup takes each output of a late sum, which suits a mask's rows but not a whole image.
    const auto loads = ir::loads_in(reduce->term);
    reduce->may_be_late = reduce->extents.size() == 1 && loads.size() == 1 && graph[loads[0]->id].is<ir::Input>() &&
                          loads[0]->sizes.size() == 2 &&
                          loads[0]->sizes[1].dependence().on_axis(graph[value].shape.size());
  }
}

}  // namespace ortvk::passes
