#include "provider/ep_context.h"

#include <algorithm>
#include <array>
#include <climits>
#include <iterator>
#include <map>
#include <set>
#include <utility>

#include "ir/error.h"
#include "ops/registry.h"
#include "provider/graph_import.h"
#include "provider/graph_view.h"
#include "provider/saved_subgraph.h"
#include "runtime/executable.h"

namespace ortvk::provider {
namespace {

constexpr std::string_view kSource = "VulkanExecutionProvider";
constexpr const char* kOperator = "EPContext";
constexpr const char* kContent = "ep_cache_context";

std::vector<const char*> names_of(const std::vector<ops::ValueInfo>& values) {
  std::vector<const char*> names(values.size());
  std::ranges::transform(values, names.begin(), [](const ops::ValueInfo& value) { return value.name.c_str(); });
  return names;
}

/// The runtime may have renamed, merged or folded what the node reads, so that is matched by position.
void bind_arguments(ops::Subgraph& saved, const ops::Subgraph& partition) {
  const ops::Node& node = partition.nodes.front();
  if (node.inputs.size() != saved.inputs.size() || node.outputs.size() != saved.outputs.size()) {
    fail("its inputs or outputs are not those that it was saved with");
  }
  std::map<std::string, const ops::Initializer*> constants;
  for (const ops::Initializer& each : partition.initializers) constants[each.name] = &each;
  std::map<std::string, ops::ValueInfo> by_outer_name;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const ops::ValueInfo& own = saved.inputs[i];
    if (node.inputs[i].type && node.inputs[i].type != own.type)
      fail("its input '", node.inputs[i].name, "' has another type");
    if (const auto constant = constants.find(node.inputs[i].name); constant != constants.end()) {
      saved.initializers.emplace_back(*constant->second).name = own.name;
    } else if (const auto [first, is_new] = by_outer_name.emplace(node.inputs[i].name, own); !is_new) {
      saved.nodes.insert(saved.nodes.begin(), {own.name, "", "Identity", 1, {first->second}, {own}});
    }
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) by_outer_name.emplace(node.outputs[i].name, saved.outputs[i]);
  for (const auto& [outer, own] : {std::pair{&partition.inputs, &saved.inputs}, {&partition.outputs, &saved.outputs}}) {
    own->clear();
    for (const ops::ValueInfo& value : *outer) own->push_back(by_outer_name.at(value.name));
  }
  saved.name = partition.name;
}

}  // namespace

bool is_context_node(const OrtNode* node) {
  if (std::string_view(get<const char*>(api().Node_GetOperatorType, node)) != kOperator) return false;
  return std::ranges::any_of(attributes_of(node), [](const OrtOpAttr* attribute) {
    return std::string_view(get<const char*>(api().OpAttr_GetName, attribute)) == "source" &&
           read_text(attribute) == kSource;
  });
}

std::vector<ops::ValueInfo> weights_captured_beside(const OrtGraph* graph,
                                                    const std::vector<std::vector<const OrtNode*>>& partitions) {
  std::set<const OrtNode*> claimed;
  for (const auto& nodes : partitions) claimed.insert(nodes.begin(), nodes.end());
  std::set<std::string> seen;
  std::vector<const OrtValueInfo*> read;
  for (const OrtNode* node : nodes_of(graph)) {
    if (claimed.contains(node)) {
      for (const OrtValueInfo* value : values_read_by(node)) seen.insert(name_of(value));
    } else if (!bodies_of(node).empty()) {
      std::ranges::copy_if(values_read_by(node), std::back_inserter(read), is_constant);
    }
  }
  std::vector<ops::ValueInfo> weights;
  for (const OrtValueInfo* value : read) {
    if (seen.insert(name_of(value)).second) weights.push_back(import_value(value));
  }
  return weights;
}

OrtNode* make_context_node(ops::Subgraph subgraph, std::vector<ops::ValueInfo> arguments,
                           const runtime::Context& context) {
  std::set<std::string> in_model;
  for (const ops::ValueInfo& argument : arguments) in_model.insert(argument.name);
  std::erase_if(subgraph.initializers, [&](const ops::Initializer& each) { return in_model.contains(each.name); });
  subgraph.inputs = std::move(arguments);
  const SavedSubgraph saved{std::move(subgraph), context.options, context.bundle->take()};
  const std::string content = encode(saved);
  if (content.size() > INT_MAX)
    fail("an If's branches hold over 2 GB of weights of their own, which a compiled model cannot");

  std::vector<Owned<OrtOpAttr>> attributes;
  const auto add = [&](const char* name, const void* data, size_t length, OrtOpAttrType type) {
    attributes.emplace_back(get<OrtOpAttr*>(api().CreateOpAttr, name, data, static_cast<int>(length), type));
  };
  const int64_t one = 1;
  add(kContent, content.data(), content.size(), ORT_OP_ATTR_STRING);
  add("source", kSource.data(), kSource.size(), ORT_OP_ATTR_STRING);
  add("embed_mode", &one, 1, ORT_OP_ATTR_INT);
  add("main_context", &one, 1, ORT_OP_ATTR_INT);
  std::vector<OrtOpAttr*> given;
  given.reserve(attributes.size());
  for (Owned<OrtOpAttr>& attribute : attributes) given.push_back(attribute.release());
  const std::vector<const char*> inputs = names_of(saved.subgraph.inputs);
  const std::vector<const char*> outputs = names_of(saved.subgraph.outputs);
  return get<OrtNode*>(api().GetModelEditorApi()->CreateNode, kOperator, "com.microsoft", saved.subgraph.name.c_str(),
                       inputs.data(), inputs.size(), outputs.data(), outputs.size(), given.data(), given.size());
}

ops::Subgraph open_context_node(const ops::Subgraph& partition, runtime::Context& context) {
  const ops::Node& node = partition.nodes.front();
  try {
    const auto content = node.attributes.find(kContent);
    const auto* bytes = content == node.attributes.end() ? nullptr : std::get_if<std::string>(&content->second);
    SavedSubgraph saved = decode(bytes == nullptr ? std::string_view() : *bytes);
    bind_arguments(saved.subgraph, partition);
    runtime::Options& options = context.options;
    options.half_precision |= saved.options.half_precision;
    options.tf32_precision |= saved.options.tf32_precision;
    options.half_sums |= saved.options.half_sums;
    if (!options.fusion) options.fusion = saved.options.fusion;
    for (const std::string& name : saved.options.masks) mask(context.traits, name);
    for (const ops::Node& each : saved.subgraph.nodes) {
      if (const auto reason = ops::reason_to_decline(each, runtime::device_types(context.traits.capabilities))) {
        fail("its node '", each.name, "' cannot run here, as ", *reason);
      }
    }
    context.bundle = std::make_shared<gpu::Bundle>(std::move(saved.compiled));
    return std::move(saved.subgraph);
  } catch (const std::exception& error) {
    fail("cannot load the compiled node '", node.name, "': ", error.what(), ". Compile the original model again.");
  }
}

}  // namespace ortvk::provider
