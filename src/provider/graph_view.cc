#include "provider/graph_view.h"

namespace ortvk::provider {
namespace {

template <class Item, class Owner, class Count, class Fill>
std::vector<const Item*> list(const Owner* owner, Count count, Fill fill) {
  std::vector<const Item*> items(get<size_t>(count, owner));
  if (!items.empty()) check(fill(owner, items.data(), items.size()));
  return items;
}

}  // namespace

std::vector<const OrtNode*> nodes_of(const OrtGraph* graph) {
  return list<OrtNode>(graph, api().Graph_GetNumNodes, api().Graph_GetNodes);
}

std::vector<const OrtValueInfo*> inputs_of(const OrtGraph* graph) {
  return list<OrtValueInfo>(graph, api().Graph_GetNumInputs, api().Graph_GetInputs);
}

std::vector<const OrtValueInfo*> outputs_of(const OrtGraph* graph) {
  return list<OrtValueInfo>(graph, api().Graph_GetNumOutputs, api().Graph_GetOutputs);
}

std::vector<const OrtValueInfo*> inputs_of(const OrtNode* node) {
  return list<OrtValueInfo>(node, api().Node_GetNumInputs, api().Node_GetInputs);
}

std::vector<const OrtValueInfo*> outputs_of(const OrtNode* node) {
  return list<OrtValueInfo>(node, api().Node_GetNumOutputs, api().Node_GetOutputs);
}

std::vector<const OrtValueInfo*> values_read_by(const OrtNode* node) {
  auto values = inputs_of(node);
  const auto captured = list<OrtValueInfo>(node, api().Node_GetNumImplicitInputs, api().Node_GetImplicitInputs);
  values.insert(values.end(), captured.begin(), captured.end());
  std::erase(values, nullptr);
  return values;
}

std::vector<const OrtOpAttr*> attributes_of(const OrtNode* node) {
  return list<OrtOpAttr>(node, api().Node_GetNumAttributes, api().Node_GetAttributes);
}

std::vector<const OrtGraph*> bodies_of(const OrtNode* node) {
  return list<OrtGraph>(node, api().Node_GetNumSubgraphs,
                        [](const OrtNode* owner, const OrtGraph** bodies, size_t count) {
                          return api().Node_GetSubgraphs(owner, bodies, count, nullptr);
                        });
}

std::string provider_of(const OrtNode* node) {
  const auto* name = get<const char*>(api().Node_GetEpName, node);
  return name != nullptr ? name : "";
}

std::string name_of(const OrtValueInfo* value) { return get<const char*>(api().GetValueInfoName, value); }

bool is_constant(const OrtValueInfo* value) { return get<bool>(api().ValueInfo_IsConstantInitializer, value); }

}  // namespace ortvk::provider
