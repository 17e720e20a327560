#include "runtime/planning/plan_key.h"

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

}  // namespace

PlanKey::PlanKey(const ir::Graph& graph, std::span<const ir::ValueId> order, size_t symbol_count)
    : binds(symbol_count) {
  std::vector<ir::ValueId> sums;
  for (const ir::ValueId value : order) {
    const ir::Node& node = graph[value];
    if (const auto* reduce = std::get_if<ir::Reduce>(&node.op); reduce != nullptr && reduce->may_be_late) {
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
    if (with_own != binds) late.insert(value);
  }
}

}  // namespace ortvk::runtime
