#include "runtime/planning/plan_key.h"

#include <algorithm>

#include "ir/rewrite.h"

namespace ortvk::runtime {
namespace {

void mark_shape(const ir::Shape& shape, std::vector<bool>& symbols) {
  for (const ir::Size& extent : shape) ir::mark_symbols(value_of(extent), symbols);
}

/// Marks all that the node's shaders may take as parameters.
void mark_work(const ir::Graph& graph, const ir::Node& node, std::vector<bool>& symbols) {
  mark_shape(node.domain(), symbols);
  if (const auto* append = std::get_if<ir::Append>(&node.op)) mark_shape({append->count}, symbols);
  for (const ir::Expr* expr : node.expressions()) ir::mark_symbols(*expr, symbols);
  for (const ir::ValueId operand : node.operands()) mark_shape(graph[operand].shape, symbols);
}

/// One workgroup takes each output of an elastic reduction, which suits a mask's rows but not a whole image.
bool sums_rows_of_input(const ir::Graph& graph, const ir::Node& node) {
  const auto* reduce = std::get_if<ir::Reduce>(&node.op);
  if (reduce == nullptr || reduce->reduction != ir::Reduction::kSum || !is_integer(reduce->term.type())) return false;
  const auto loads = ir::loads_in(reduce->term);
  return reduce->extents.size() == 1 && loads.size() == 1 && graph[loads[0]->id].is<ir::Input>() &&
         loads[0]->sizes.size() == 2 && loads[0]->sizes[1].dependence().on_axis(node.shape.size());
}

}  // namespace

PlanKey::PlanKey(const ir::Graph& graph, std::span<const ir::ValueId> order, size_t symbol_count)
    : binds(symbol_count) {
  const bool attends = std::ranges::any_of(order, [&](ir::ValueId value) { return graph[value].is<ir::Attention>(); });
  std::vector<ir::ValueId> sums;
  for (const ir::ValueId value : order) {
    const ir::Node& node = graph[value];
    if (attends && sums_rows_of_input(graph, node)) {
      sums.push_back(value);
      mark_shape(node.shape, binds);
    } else if (node.is_computed()) {
      mark_work(graph, node, binds);
    }
  }
  for (const auto& output : graph.outputs) mark_shape(output.shape, binds);
  for (const ir::ValueId value : sums) {
    std::vector<bool> with_own = binds;
    mark_work(graph, graph[value], with_own);
    if (with_own != binds) elastic.insert(value);
  }
}

}  // namespace ortvk::runtime
