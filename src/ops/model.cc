#include "ops/model.h"

#include <string>
#include <unordered_map>

#include "ops/operator.h"
#include "ops/registry.h"

namespace ortvk::ops {

Model load_model(const Subgraph& subgraph, const std::function<ir::Hash(const Initializer&)>& store) {
  Model model{.inputs = subgraph.inputs};
  std::unordered_map<std::string, Slot> slots;
  const auto define = [&](const std::string& name) {
    if (name.empty()) return kAbsent;
    model.last_use.push_back(0);
    return slots[name] = static_cast<Slot>(model.last_use.size()) - 1;
  };
  const auto use = [&](const std::string& name) {
    if (name.empty()) return kAbsent;
    const auto slot = slots.find(name);
    if (slot == slots.end()) fail("the value '", name, "' is used but never defined");
    model.last_use[static_cast<size_t>(slot->second)] = model.steps.size();
    return slot->second;
  };

  for (const ValueInfo& input : subgraph.inputs) define(input.name);
  for (const Initializer& weight : subgraph.initializers) {
    model.weights[define(weight.name)] = {store(weight), weight.type, weight.shape};
  }
  for (const Node& node : subgraph.nodes) {
    const Operator* row = find_operator(node);
    if (row == nullptr) fail("node '", node.name, "' (", node.op_type, ") is not supported");
    Attributes attributes(node);
    Step step{{node.name, node.op_type, row->role}, row->read(attributes)};
    for (const ValueInfo& input : node.inputs) step.inputs.push_back(use(input.name));
    for (const ValueInfo& output : node.outputs) {
      step.outputs.push_back(define(output.name));
      step.output_types.push_back(output.type.value_or(DType::kF32));
    }
    model.steps.push_back(std::move(step));
  }
  for (const ValueInfo& output : subgraph.outputs) model.outputs.push_back(use(output.name));
  return model;
}

}  // namespace ortvk::ops
