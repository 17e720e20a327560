#include "provider/claims.h"

#include <set>
#include <unordered_map>

#include "ir/error.h"
#include "ops/registry.h"
#include "provider/graph_import.h"
#include "provider/graph_view.h"
#include "provider/partition.h"

namespace ortvk::provider {
namespace {

bool is_runtime_domain(const std::string& domain) {
  return domain.empty() || domain == "ai.onnx.ml" || domain == "com.microsoft";
}

/// The graph's edges, with no node claimed yet.
std::vector<PartitionNode> connect(const std::vector<const OrtNode*>& nodes) {
  std::vector<PartitionNode> connected(nodes.size());
  std::unordered_map<std::string, size_t> producers;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const OrtValueInfo* value : values_read_by(nodes[i])) {
      if (const auto producer = producers.find(name_of(value)); producer != producers.end()) {
        connected[i].producers.push_back(producer->second);
      } else if (!is_constant(value)) {
        connected[i].reads_graph_input = true;
      }
    }
    for (const OrtValueInfo* value : outputs_of(nodes[i])) {
      if (value != nullptr) producers.emplace(name_of(value), i);
    }
  }
  return connected;
}

}  // namespace

Claims claim_nodes(const OrtGraph* graph, ir::TypeSet device_types) {
  const GraphImporter importer(graph);
  const std::vector<const OrtNode*> nodes = nodes_of(graph);
  std::vector<PartitionNode> connected = connect(nodes);
  Claims claims;
  for (size_t i = 0; i < nodes.size(); ++i) {
    // When a graph is offered again, the nodes declined before have gone to the CPU provider and are still reported.
    const std::string owner = provider_of(nodes[i]);
    if (!owner.empty() && owner != "CPUExecutionProvider") continue;
    const ops::Node node = importer.import_node(nodes[i]);
    if (auto reason = ops::reason_to_decline(node, device_types)) {
      claims.declined.push_back({node.name, node.op_type, std::move(*reason)});
      if (owner.empty() && !is_runtime_domain(node.domain)) claims.declined_function = true;
    } else {
      connected[i].claimed = owner.empty();
    }
  }
  for (const std::vector<size_t>& indices : partition(connected)) {
    auto& members = claims.partitions.emplace_back();
    for (const size_t index : indices) members.push_back(nodes[index]);
  }
  return claims;
}

std::string describe_fallback(const std::vector<runtime::DeclinedNode>& declined) {
  constexpr size_t kMostReasons = 3;
  std::string text = cat(declined.size(), declined.size() == 1 ? " node falls" : " nodes fall",
                         " back from the Vulkan provider to the CPU");
  std::set<std::string> named_ops;
  for (const auto& [node, op, reason] : declined) {
    if (named_ops.size() == kMostReasons) break;
    if (named_ops.insert(op).second)
      text += cat(named_ops.size() == 1 ? ": " : "; ", op, " '", node, "' (", reason, ')');
  }
  return text + ". The provider option report_path lists every such node.";
}

}  // namespace ortvk::provider
