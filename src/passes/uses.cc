#include "passes/uses.h"

#include <algorithm>
#include <utility>

namespace ortvk::passes {

using ir::ValueId;

Uses::Uses(const ir::Graph& graph) : order_(graph.order()), entries_(graph.size()) {
  for (size_t rank = 0; rank < order_.size(); ++rank) {
    entries_[static_cast<size_t>(order_[rank])].rank = rank;
    link(graph[order_[rank]], order_[rank]);
  }
  for (const auto& output : graph.outputs) entries_[static_cast<size_t>(output.value)].output = true;
}

void Uses::link(const ir::Node& node, ValueId value) {
  for (const ValueId operand : node.operands()) entries_[static_cast<size_t>(operand)].readers.push_back(value);
}

void Uses::replace(ir::Graph& graph, ValueId value, ir::Node node) {
  link(node, value);
  std::vector<std::pair<ValueId, std::vector<ValueId>>> leaving{{value, graph[value].operands()}};
  graph[value] = std::move(node);
  while (!leaving.empty()) {
    const auto [reader, operands] = std::move(leaving.back());
    leaving.pop_back();
    for (const ValueId operand : operands) {
      auto& readers = entries_[static_cast<size_t>(operand)].readers;
      readers.erase(std::find(readers.begin(), readers.end(), reader));
      if (!is_live(operand)) leaving.emplace_back(operand, graph[operand].operands());
    }
  }
}

ValueId Uses::add(ir::Graph& graph, ir::Node node, ValueId beside) {
  const ValueId value = graph.add(std::move(node));
  entries_.resize(graph.size());
  entries_.back().rank = rank(beside);
  link(graph[value], value);
  return value;
}

}  // namespace ortvk::passes
