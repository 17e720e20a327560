#include "ops/model/model.h"

#include <algorithm>
#include <memory>
#include <numeric>
#include <string>
#include <unordered_map>
#include <utility>

#include "ops/model/loop_form.h"
#include "ops/model/sequences.h"
#include "ops/operator.h"
#include "ops/registry.h"

namespace ortvk::ops {
namespace {

bool is_list_of_zeros(const Initializer& weight) {
  return weight.shape.size() == 1 && is_integer(weight.type) && bits(weight.type) >= 8 && bits(weight.type) <= 32 &&
         std::ranges::all_of(weight.bytes(), [](std::byte each) { return each == std::byte{0}; });
}

class Loader {
 public:
  explicit Loader(const std::function<ir::Hash(const Initializer&)>& store) : store_(store) {}

  Model load(const Subgraph& subgraph) {
    model_.inputs = subgraph.inputs;
    model_.outputs = add_graph(subgraph);
    return std::move(model_);
  }

 private:
  /// Gives the slots of the graph's outputs, which the next step counts as reading.
  std::vector<Slot> add_graph(Subgraph graph) {
    join_sequences(graph);
    scopes_.emplace_back();
    for (const ValueInfo& input : graph.inputs) define(input.name);
    for (const Initializer& weight : graph.initializers) {
      model_.weights[define(weight.name)] = {store_(weight), weight.type, weight.shape, is_list_of_zeros(weight)};
    }
    for (const Node& node : graph.nodes) {
      if (!node.op_type.empty()) add_node(node);
    }
    std::vector<Slot> outputs = use(graph.outputs);
    scopes_.pop_back();
    return outputs;
  }

  void add_node(const Node& node) {
    const Operator* row = find_operator(node);
    if (row == nullptr) fail("node '", node.name, "' (", node.op_type, ") is not supported");
    Attributes attributes(node);
    const bool is_long_sum = row->role == ir::Role::kAddition && node.inputs.size() != 2;
    Step step{{node.name, node.op_type, is_long_sum ? ir::Role::kOther : row->role}, row->read(attributes)};
    step.inputs = use(node.inputs);
    for (const ValueInfo& output : node.outputs) {
      step.outputs.push_back(output.name.empty() ? kAbsent : new_slot());
      step.output_types.push_back(output.type.value_or(DType::kF32));
    }
    if (node.op_type == "If") {
      add_branches(step, attributes);
    } else if (node.op_type == "Loop" || node.op_type == "Scan") {
      add_loop(step, node.op_type == "Loop" ? read_loop(attributes) : read_scan(attributes));
    } else {
      append(step);
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) scopes_.back()[node.outputs[i].name] = step.outputs[i];
  }

  /// A test of the condition, then each branch, which ends in a step that writes the If's outputs.
  void add_branches(const Step& step, Attributes& attributes) {
    const auto add_branch = [&](const char* name) {
      Step last = step;
      last.inputs = add_graph(*attributes.required<std::shared_ptr<const Subgraph>>(name));
      return append(std::move(last));
    };
    const size_t test = append({.origin = step.origin, .inputs = step.inputs});
    const size_t end_of_then = add_branch("then_branch");
    const size_t end_of_else = add_branch("else_branch");
    model_.steps[test].next_if_false = end_of_then + 1;
    model_.steps[end_of_then].next = end_of_else + 1;
  }

  void add_loop(Step last, const LoopForm& form) {
    const size_t number = model_.loops.size();
    model_.loops.emplace_back();
    Loop loop{
        .turn = new_slot(), .trips = new_slot(), .carried = new_slots(form.carried), .piles = new_slots(form.piles)};
    for (const ValueInfo& input : std::span(form.body->inputs).subspan(form.first_carried, form.carried)) {
      loop.carried_shapes.push_back(input.shape.value_or(std::vector<Dimension>()));
    }
    append({.origin = last.origin, .lower = form.start, .inputs = last.inputs, .loop = number});
    loop.first_own = new_slot();
    loop.head = append({.origin = last.origin, .outputs = {loop.first_own}, .loop = number});

    Step enter{.origin = last.origin, .lower = form.enter, .inputs = {loop.first_own}};
    enter.inputs.insert(enter.inputs.end(), loop.carried.begin(), loop.carried.end());
    enter.inputs.insert(enter.inputs.end(), last.inputs.end() - static_cast<std::ptrdiff_t>(form.scanned),
                        last.inputs.end());
    // The body's inputs will get the next slots.
    enter.outputs.resize(form.body->inputs.size());
    std::iota(enter.outputs.begin(), enter.outputs.end(), std::ssize(model_.last_use));
    keep_until(enter.inputs, model_.steps.size());
    append(std::move(enter));
    std::vector<Slot> results = add_graph(*form.body);
    loop.tail = append({.origin = last.origin, .lower = form.leave, .inputs = std::move(results), .loop = number});
    model_.steps[loop.tail].next = loop.head;
    loop.end_own = std::ssize(model_.last_use);

    // What one turn reads from outside, the next reads again.
    for (size_t& use : std::span(model_.last_use).first(static_cast<size_t>(loop.first_own))) {
      if (use >= loop.head) use = loop.tail;
    }
    keep_until({loop.turn, loop.trips}, loop.tail);
    last.inputs = loop.carried;
    last.inputs.insert(last.inputs.end(), loop.piles.begin(), loop.piles.end());
    keep_until(last.inputs, model_.steps.size());
    append(std::move(last));
    model_.loops[number] = std::move(loop);
  }

  void keep_until(const std::vector<Slot>& slots, size_t step) {
    for (const Slot slot : slots) model_.last_use[static_cast<size_t>(slot)] = step;
  }

  std::vector<Slot> new_slots(size_t count) {
    std::vector<Slot> slots(count);
    std::ranges::generate(slots, [this] { return new_slot(); });
    return slots;
  }

  size_t append(Step step) {
    step.next = model_.steps.size() + 1;
    model_.steps.push_back(std::move(step));
    return model_.steps.size() - 1;
  }

  Slot new_slot() {
    model_.last_use.push_back(0);
    return std::ssize(model_.last_use) - 1;
  }

  Slot define(const std::string& name) { return scopes_.back()[name] = new_slot(); }

  Slot use(const std::string& name) {
    if (name.empty()) return kAbsent;
    for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
      if (const auto slot = scope->find(name); slot != scope->end()) {
        model_.last_use[static_cast<size_t>(slot->second)] = model_.steps.size();
        return slot->second;
      }
    }
    fail("the value '", name, "' is used but never defined");
  }

  std::vector<Slot> use(const std::vector<ValueInfo>& values) {
    std::vector<Slot> slots;
    for (const ValueInfo& value : values) slots.push_back(use(value.name));
    return slots;
  }

  const std::function<ir::Hash(const Initializer&)>& store_;
  Model model_;
  std::vector<std::unordered_map<std::string, Slot>> scopes_;  ///< The innermost last.
};

}  // namespace

Model load_model(const Subgraph& subgraph, const std::function<ir::Hash(const Initializer&)>& store) {
  return Loader(store).load(subgraph);
}

}  // namespace ortvk::ops
