#include "provider/claims.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>

#include "ir/error.h"
#include "ops/model/sequences.h"
#include "ops/registry.h"
#include "provider/ep_context.h"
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

std::vector<std::string> input_names(const OrtNode* node) {
  std::vector<std::string> names;
  for (const OrtValueInfo* value : inputs_of(node)) {
    if (value != nullptr) names.push_back(name_of(value));
  }
  return names;
}

/// Whether a fused node gets the values that the bodies of its nodes take from the enclosing graphs.
bool runtime_passes_captures() { return runtime_is_at_least(30); }

/// An older runtime passes a partition only what its nodes name as inputs. Gives the members that capture more.
std::vector<size_t> starved_members(const std::vector<size_t>& members, const std::vector<const OrtNode*>& nodes) {
  std::set<std::string> present;
  for (const size_t member : members) {
    for (const auto& values : {inputs_of(nodes[member]), outputs_of(nodes[member])}) {
      for (const OrtValueInfo* value : values) {
        if (value != nullptr) present.insert(name_of(value));
      }
    }
  }
  const auto is_present = [&](const OrtValueInfo* x) { return present.contains(name_of(x)) || is_constant(x); };
  std::vector<size_t> starved = members;
  std::erase_if(starved, [&](size_t member) { return std::ranges::all_of(values_read_by(nodes[member]), is_present); });
  return starved;
}

void add_inner_nodes(const ops::Node& node, std::set<std::string>& names) {
  for (const auto& [name, attribute] : node.attributes) {
    const auto* body = std::get_if<std::shared_ptr<const ops::Subgraph>>(&attribute);
    if (body == nullptr) continue;
    for (const ops::Node& inner : (*body)->nodes) {
      names.insert(inner.name);
      add_inner_nodes(inner, names);
    }
  }
}

bool has_loop(const ops::Node& node) {
  return node.op_type == "Loop" || node.op_type == "Scan" || std::ranges::any_of(node.attributes, [](const auto& each) {
           const auto* body = std::get_if<std::shared_ptr<const ops::Subgraph>>(&each.second);
           return body != nullptr && std::ranges::any_of((*body)->nodes, has_loop);
         });
}

std::optional<std::string> reason_not_to_fuse(const ops::Node& node, ir::TypeSet device_types) {
  auto reason = ops::reason_to_decline(node, device_types);
  if (reason || runtime_passes_captures() || !has_loop(node)) return reason;
  return "a loop joins its neighbours only with ONNX Runtime 1.30 or newer";
}

/// Gives up each chain that is not all in one partition. Returns whether there was any.
bool drop_broken_chains(const std::vector<ops::Chain>& chains, const std::vector<std::vector<size_t>>& partitions,
                        std::vector<PartitionNode>& nodes) {
  bool has_dropped = false;
  for (const ops::Chain& chain : chains) {
    const auto holds_chain = [&](const std::vector<size_t>& members) {
      return std::ranges::all_of(chain, [&](size_t link) { return std::ranges::binary_search(members, link); });
    };
    if (std::ranges::any_of(partitions, holds_chain)) continue;
    for (const size_t link : chain) has_dropped |= std::exchange(nodes[link].claimed, false);
  }
  return has_dropped;
}

}  // namespace

Claims claim_nodes(const OrtGraph* graph, ir::TypeSet device_types, const FusedBranches& branches,
                   const ControlKernels* kernels) {
  const GraphImporter importer(graph);
  const auto read = [&](const OrtNode* node) {
    ops::Node imported = importer.import_node(node);
    branches.expand(imported);
    return imported;
  };
  Claims claims;
  const auto* parent = get<const OrtNode*>(api().Graph_GetParentNode, graph);
  if (parent != nullptr && provider_of(parent).empty()) {
    const ops::Node owner = read(parent);
    // The runtime inlines this function as a Loop and offers the body again. It cannot inline one with fused nodes.
    if (owner.op_type == "SequenceMap") return claims;
    const bool will_be_claimed = !reason_not_to_fuse(owner, device_types);
    // To be claimed whole, a node needs its bodies as the model has them.
    if (will_be_claimed && runtime_passes_captures()) return claims;
    // Whether a Loop's sequences can be joined depends on its neighbours, which are not to be seen from here.
    const auto is_sequence = [](const ops::ValueInfo& value) { return !value.name.empty() && !value.type; };
    claims.provisional =
        will_be_claimed || (owner.op_type == "Loop" && std::ranges::any_of(owner.outputs, is_sequence));
  }

  const std::vector<const OrtNode*> nodes = nodes_of(graph);
  ops::Subgraph offered;
  for (const OrtNode* node : nodes) offered.nodes.push_back(read(node));
  for (const OrtValueInfo* output : outputs_of(graph)) offered.outputs.push_back(import_value(output));
  const std::vector<ops::Chain> chains =
      runtime_passes_captures() ? ops::join_sequences(offered) : std::vector<ops::Chain>();
  std::vector<PartitionNode> connected = connect(nodes);
  std::vector<size_t> wanted;
  const auto leave_unfused = [&](size_t i, std::string reason) {
    const OrtNode* node = nodes[i];
    const std::string& name = offered.nodes[i].name;
    const bool is_kernel = kernels != nullptr && provider_of(node).empty() && kernels->can_run(node);
    if (!bodies_of(node).empty()) claims.control.push_back(describe_control(node, name, is_kernel));
    if (is_kernel) {
      claims.kernels.push_back(node);
    } else {
      claims.declined.push_back(
          {name, get<const char*>(api().Node_GetOperatorType, node), std::move(reason), input_names(node)});
    }
  };
  for (size_t i = 0; i < nodes.size(); ++i) {
    // When a graph is offered again, the nodes declined before have gone to the CPU provider and are still reported.
    const std::string owner = provider_of(nodes[i]);
    if (!owner.empty() && owner != "CPUExecutionProvider") continue;
    if (owner.empty() && is_context_node(nodes[i])) {
      claims.partitions.push_back({nodes[i]});
    } else if (auto reason = reason_not_to_fuse(offered.nodes[i], device_types)) {
      leave_unfused(i, std::move(*reason));
      if (owner.empty() && !is_runtime_domain(offered.nodes[i].domain)) claims.declined_function = true;
    } else {
      connected[i].claimed = owner.empty();
      wanted.push_back(i);
    }
  }

  const auto is_if = [&](size_t i) { return offered.nodes[i].op_type == "If"; };
  std::vector<std::vector<size_t>> partitions;
  for (bool settled = false; !settled;) {
    partitions = partition(connected);
    settled = !drop_broken_chains(chains, partitions, connected);
    if (runtime_passes_captures() || std::ranges::none_of(wanted, is_if)) continue;
    for (const std::vector<size_t>& members : partitions) {
      for (const size_t starved : starved_members(members, nodes)) {
        connected[starved].claimed = settled = false;
      }
    }
  }
  for (const size_t i : wanted) {
    const auto has_it = [&](const ops::Chain& chain) { return std::ranges::count(chain, i) != 0; };
    if (connected[i].claimed) {
      if (!bodies_of(nodes[i]).empty()) add_inner_nodes(read(nodes[i]), claims.inner_nodes);
    } else if (is_if(i)) {
      leave_unfused(i, "its branches capture a value that needs ONNX Runtime 1.30 or newer");
    } else if (std::ranges::any_of(chains, has_it)) {
      leave_unfused(i, "its sequence is not built and concatenated within one subgraph");
    }
  }
  claims.mixed = std::ranges::count(connected, false, &PartitionNode::claimed) > std::ssize(claims.partitions);
  for (const std::vector<size_t>& indices : partitions) {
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
  for (const auto& [node, op, reason, reads] : declined) {
    if (named_ops.size() == kMostReasons) break;
    if (named_ops.insert(op).second)
      text += cat(named_ops.size() == 1 ? ": " : "; ", op, " '", node, "' (", reason, ')');
  }
  return text + ". Run `ort-vulkan explain MODEL` to see every such node and the copies around it.";
}

}  // namespace ortvk::provider
