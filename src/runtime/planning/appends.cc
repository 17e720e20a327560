#include "runtime/planning/appends.h"

#include <algorithm>

#include "ir/rewrite.h"
#include "passes/uses.h"

namespace ortvk::runtime {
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
  return graph[base].is<ir::Input>() && graph[base].type == node.type && ir::same(graph[base].shape, node.shape) &&
         same(append->kept, graph.load(base, ir::axes_over(node.shape))) && !loads_from(append->fresh, base) &&
         !loads_from(append->first, base);
}

}  // namespace

std::vector<ir::ValueId> order_with_appends_last(const ir::Graph& graph) {
  std::vector<ir::ValueId> roots;
  for (const auto& output : graph.outputs) roots.push_back(output.value);
  std::stable_partition(roots.begin(), roots.end(), [&](ir::ValueId root) { return !graph[root].is<ir::Append>(); });
  return graph.order(roots);
}

std::vector<Extension> find_extensions(const ir::Graph& graph, std::span<const ir::ValueId> order) {
  std::vector<Extension> extensions;
  for (size_t output = 0; output < graph.outputs.size(); ++output) {
    const ir::ValueId value = graph.outputs[output].value;
    if (!keeps_input(graph, graph[value])) continue;
    const ir::ValueId base = std::get<ir::Append>(graph[value].op).kept->id;
    extensions.push_back({std::get<ir::Input>(graph[base].op).index, output, base, value});
  }
  if (extensions.empty()) return extensions;

  const passes::Uses uses(graph);
  std::vector<size_t> ranks(graph.size());
  for (size_t rank = 0; rank < order.size(); ++rank) ranks[static_cast<size_t>(order[rank])] = rank;
  std::erase_if(extensions, [&](const Extension& extension) {
    return std::ranges::any_of(uses.readers(extension.base), [&](ir::ValueId reader) {
      return ranks[static_cast<size_t>(reader)] > ranks[static_cast<size_t>(extension.value)];
    });
  });
  for (Extension& extension : extensions) {
    const ir::Node& node = graph[extension.value];
    const auto stops_at_end = [&](ir::ValueId reader) {
      const std::vector<int>& origins = graph[reader].origins;
      return reader == extension.value ||
             (graph[reader].is<ir::Attention>() && std::ranges::count(origins, node.origin) > 0);
    };
    extension.reads_only_used = std::ranges::all_of(uses.readers(extension.base), stops_at_end) &&
                                std::ranges::all_of(uses.readers(extension.value), stops_at_end);
  }
  return extensions;
}

}  // namespace ortvk::runtime
