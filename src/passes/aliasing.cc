#include "passes/aliasing.h"

#include <algorithm>

#include "ir/rewrite.h"
#include "passes/inlining.h"
#include "passes/uses.h"

namespace ortvk::passes {
namespace {

bool loads_from(const ir::Expr& expr, ir::ValueId value) {
  const auto loads = ir::loads_in(expr);
  return std::any_of(loads.begin(), loads.end(), [&](const ir::Expr& load) { return load->id == value; });
}

/// Whether the node keeps the elements of an input where they are, and needs nothing else of it.
bool keeps_input(const ir::Graph& graph, const ir::Node& node) {
  const auto* append = std::get_if<ir::Append>(&node.op);
  if (append == nullptr || node.result.op() != ir::Op::kLocal || append->kept.op() != ir::Op::kLoad) return false;
  const ir::ValueId base = append->kept->id;
  return graph[base].is<ir::Input>() && graph[base].type == node.type &&
         (append->scattered ? reads_in_order(graph, append->kept, node.shape)
                            : ir::same(graph[base].shape, node.shape) &&
                                  same(append->kept, graph.load(base, ir::axes_over(node.shape)))) &&
         !loads_from(append->fresh, base) && !loads_from(append->first, base);
}

}  // namespace

std::vector<ir::ValueId> order_with_aliases_last(const ir::Graph& graph) {
  std::vector<ir::ValueId> roots;
  for (const auto& output : graph.outputs) roots.push_back(output.value);
  std::stable_partition(roots.begin(), roots.end(), [&](ir::ValueId root) { return !graph[root].is<ir::Append>(); });
  return graph.order(roots);
}

std::vector<Alias> find_aliases(const ir::Graph& graph, std::span<const ir::ValueId> order) {
  std::vector<Alias> aliases;
  for (size_t output = 0; output < graph.outputs.size(); ++output) {
    const ir::ValueId value = graph.outputs[output].value;
    if (!keeps_input(graph, graph[value])) continue;
    const auto& append = std::get<ir::Append>(graph[value].op);
    const ir::ValueId base = append.kept->id;
    aliases.push_back({std::get<ir::Input>(graph[base].op).index, output, base, value, append.axis, append.count,
                       graph[value].shape[append.axis], append.overrun, append.scattered});
  }
  if (aliases.empty()) return aliases;

  const Uses uses(graph);
  std::vector<size_t> ranks(graph.size());
  for (size_t rank = 0; rank < order.size(); ++rank) ranks[static_cast<size_t>(order[rank])] = rank;
  std::erase_if(aliases, [&](const Alias& alias) {
    return std::ranges::any_of(uses.readers(alias.base), [&](ir::ValueId reader) {
      return ranks[static_cast<size_t>(reader)] > ranks[static_cast<size_t>(alias.value)];
    });
  });
  for (Alias& alias : aliases) {
    const ir::Node& node = graph[alias.value];
    const auto stops_at_end = [&](ir::ValueId reader) {
      const std::vector<int>& origins = graph[reader].origins;
      return reader == alias.value ||
             (graph[reader].is<ir::Attention>() && std::ranges::count(origins, node.origin) > 0);
    };
    if (!alias.scattered && std::ranges::all_of(uses.readers(alias.base), stops_at_end) &&
        std::ranges::all_of(uses.readers(alias.value), stops_at_end)) {
      alias.read = std::get<ir::Append>(node.op).used - alias.count;
    }
  }
  return aliases;
}

}  // namespace ortvk::passes
