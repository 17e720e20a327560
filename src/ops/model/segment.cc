#include "ops/model/segment.h"

#include <algorithm>
#include <string>
#include <unordered_map>
#include <utility>

#include "ir/expr.h"
#include "ir/polynomial.h"
#include "ir/trace.h"
#include "ops/model/host_values.h"
#include "ops/operator.h"

namespace ortvk::ops {
namespace {

/// Remembers what it has measured, so a size that is built on a known one costs only its new parts.
class Nesting {
 public:
  int depth(const ir::Size& size);
  int depth(const ir::Expr& expr);

 private:
  ir::HashMap<int> known_;
};

int Nesting::depth(const ir::Size& size) {
  int deepest = 0;
  for (const ir::Term& term : size.terms()) {
    for (const ir::AtomPtr& atom : term.factors) {
      auto known = known_.find(atom->hash);
      if (known == known_.end()) {
        const int inner =
            atom->kind == ir::Atom::Kind::kOpaque ? depth(atom->value) : std::max(depth(atom->a), depth(atom->b));
        known = known_.emplace(atom->hash, inner + 1).first;
      }
      deepest = std::max(deepest, known->second);
    }
  }
  return deepest;
}

int Nesting::depth(const ir::Expr& expr) {
  if (const auto known = known_.find(expr.hash()); known != known_.end()) return known->second;
  int inner = 0;
  for (const ir::Size& size : expr->sizes) inner = std::max(inner, depth(size));
  for (const ir::Expr& operand : expr->operands) inner = std::max(inner, depth(operand));
  return known_[expr.hash()] = inner + 1;
}

/// Values that a step has had read back get slots after the model's own, this many for each step.
constexpr Slot kSlotsForStep = 1 << 16;
constexpr int64_t kMostHostElements = 1 << 16;
/// Past this the segment ends, and the next starts from plain symbols, so no size grows as deep as the graph.
constexpr int kDeepestSize = 128;

/// Ends the segment before the current step.
struct Interruption {
  std::vector<std::pair<Slot, ir::ValueId>> read_back;
};

class SegmentBuilder final : public Call {
 public:
  SegmentBuilder(const Model& model, const Entry& entry, Environment& environment)
      : model_(model),
        entry_(entry),
        environment_(environment),
        host_(segment_.graph, [this](const ir::Node& node, const Size& position) { return leaf(node, position); }) {}

  Segment build() {
    try {
      for (step_ = entry_.step; step_ < model_.steps.size();) step_ = lower(model_.steps[step_]);
      for (const Slot slot : model_.outputs) add_output(slot, value_of(slot).id());
    } catch (const Interruption& interruption) {
      hand_over(interruption);
    }
    return std::move(segment_);
  }

  ir::Graph& graph() override { return segment_.graph; }
  [[nodiscard]] size_t input_count() const override { return model_.steps[step_].inputs.size(); }

  std::optional<Value> optional_input(size_t i) override {
    const std::vector<Slot>& inputs = model_.steps[step_].inputs;
    return i < inputs.size() && inputs[i] != kAbsent ? std::optional(value_of(inputs[i])) : std::nullopt;
  }

  Value run_number() override { return value_of(kRunNumber); }

  std::vector<Expr> host_elements(const Value& x) override {
    const int64_t count = x.count().fix();
    if (count > kMostHostElements) fail("a tensor of shape ", x.shape(), " is too large to describe a shape");
    std::vector<Expr> elements;
    for (int64_t position = 0; position < count; ++position) {
      const std::optional<Expr> element = host_.element(x.id(), position);
      if (!element && step_ == entry_.step) fail("internal error: the host needs a value that was not read back");
      if (!element || is_too_deep(*element)) throw Interruption();
      elements.push_back(*element);
    }
    return elements;
  }

  std::vector<Value> read_back(std::vector<Value> values) override {
    Interruption interruption;
    for (Value& value : values) {
      if (read_back_count_ == kSlotsForStep) fail("the node needs too many rounds on the device");
      const Slot slot = first_slot_of_step() + read_back_count_++;
      if (entry_.shapes.contains(slot)) {
        value = value_of(slot);
      } else {
        interruption.read_back.emplace_back(slot, value.id());
      }
    }
    if (!interruption.read_back.empty()) throw Interruption(std::move(interruption));
    return values;
  }

 private:
  [[nodiscard]] Slot first_slot_of_step() const {
    return static_cast<Slot>(model_.last_use.size()) + static_cast<Slot>(step_) * kSlotsForStep;
  }

  template <class SizeOrExpr>
  bool is_too_deep(const SizeOrExpr& x) {
    return step_ != entry_.step && nesting_.depth(x) > kDeepestSize;
  }

  void end_at_deep_sizes(const Step& step) {
    for (const Slot slot : step.inputs) {
      const auto found = defined_.find(slot);
      if (found == defined_.end()) continue;
      for (const Size& extent : graph()[found->second].shape) {
        if (is_too_deep(extent)) throw Interruption();
      }
    }
  }

  /// Gives the step that follows.
  size_t lower(const Step& step) {
    end_at_deep_sizes(step);
    graph().origins.push_back(step.origin);
    read_back_count_ = 0;
    try {
      if (step.next_if_false) return holds(input(0)) ? step.next : *step.next_if_false;
      const Outputs outputs = step.lower(*this);
      for (size_t i = 0; i < step.outputs.size(); ++i) {
        if (step.outputs[i] == kAbsent) continue;
        if (i >= outputs.size() || outputs[i].type() != step.output_types[i]) {
          fail("output ", i, " is missing, or is not of the type that the model declares");
        }
        for (const Size& extent : outputs[i].shape()) {
          if (extent < 0) fail("the result would have the shape ", outputs[i].shape());
        }
        defined_[step.outputs[i]] = outputs[i].id();
      }
    } catch (const Error& error) {
      std::string shapes;
      for (size_t i = 0; i < step.inputs.size(); ++i) {
        if (const auto x = optional_input(i))
          shapes += cat(shapes.empty() ? ". Its inputs are " : ", ", x->type(), x->shape());
      }
      fail("node '", step.origin.name, "' (", step.origin.op, "): ", error.what(), shapes);
    }
    return step.next;
  }

  bool holds(const Value& condition) {
    if (condition.count() != 1) fail("the condition must have exactly one element");
    return ir::decide(host_elements(condition).front());
  }

  Value value_of(Slot slot) {
    if (const auto found = defined_.find(slot); found != defined_.end()) return {graph(), found->second};
    auto known = sources_.find(slot);
    if (known == sources_.end()) {
      const auto weight = model_.weights.find(slot);
      known =
          sources_.emplace(slot, weight != model_.weights.end() ? add_weight(weight->second) : add_input(slot)).first;
    }
    return {graph(), known->second};
  }

  ir::ValueId add_weight(const Model::Weight& weight) {
    ir::Node node{weight.type, Shape(weight.shape.begin(), weight.shape.end()), ir::Constant{weight.key}};
    if (ir::product(node.shape).is(1)) {
      node.result = leaf(node, 0);
      node.op = ir::Map{};
      node.origin = static_cast<int>(graph().origins.size()) - 1;
    }
    return graph().add(std::move(node));
  }

  ir::ValueId add_input(Slot slot) {
    const std::span<const int64_t> extents = environment_.shape_of(slot);
    const auto declared = entry_.shapes.find(slot);
    const bool is_declared = declared != entry_.shapes.end() && declared->second.size() == extents.size();
    Shape shape;
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      if (extents[axis] > ir::kMaxElements)
        fail("an extent of ", extents[axis], " is beyond the limit of ", ir::kMaxElements);
      Size extent = add_symbol({SymbolSource::Kind::kExtent, slot, static_cast<int64_t>(axis)}, extents[axis],
                               {0, ir::kMaxElements});
      const Dimension dimension = is_declared ? declared->second[axis] : Dimension();
      if (dimension.size >= 0 || !dimension.name.empty()) {
        const Size expected =
            dimension.size >= 0 ? dimension.size : named_.emplace(dimension.name, extent).first->second;
        if (extent == expected) extent = expected;
      }
      shape.push_back(extent);
    }
    segment_.inputs.push_back({slot, extents.size()});
    return graph().add({environment_.type_of(slot), std::move(shape), ir::Input{segment_.inputs.size() - 1}});
  }

  Size add_symbol(const SymbolSource& source, int64_t value, ir::Interval range) {
    segment_.symbols.push_back(source);
    return ir::Trace::current()->add_symbol(value, range);
  }

  Expr leaf(const ir::Node& node, const Size& position) {
    if (const auto* weight = std::get_if<ir::Constant>(&node.op)) {
      return ir::constant(node.type, environment_.weight_element(weight->key, node.type, position.offset()));
    }
    const Slot slot = segment_.inputs[std::get<ir::Input>(node.op).index].slot;
    const int64_t first_position = ir::Trace::current()->values().evaluate(position);
    // A symbol holds a scalar's 64 bits, which for a float are a double's.
    const Expr bits = ir::value_of(add_symbol({SymbolSource::Kind::kElement, slot, position},
                                              environment_.element(slot, first_position).integer, {}));
    return cast(is_float(node.type) ? bitcast(bits, DType::kI64, DType::kF64) : bits, arithmetic_type(node.type));
  }

  void add_output(Slot slot, ir::ValueId value) {
    graph().outputs.push_back({value, graph()[value].shape});
    segment_.outputs.push_back(slot);
  }

  [[nodiscard]] bool is_live(Slot slot) const {
    const auto own = static_cast<size_t>(slot);
    return own < model_.last_use.size() ? model_.last_use[own] >= step_ : slot >= first_slot_of_step();
  }

  void hand_over(const Interruption& interruption) {
    Entry next{step_, entry_.shapes};
    std::erase_if(next.shapes, [&](const auto& entry) { return !is_live(entry.first); });
    defined_.insert(interruption.read_back.begin(), interruption.read_back.end());
    for (const auto& [slot, value] : defined_) {
      if (!is_live(slot)) continue;
      add_output(slot, value);
      std::vector<Dimension>& dimensions = next.shapes[slot] = {};
      for (const Size& extent : graph()[value].shape) {
        dimensions.push_back(extent.is_constant() ? Dimension{extent.offset(), ""} : Dimension{-1, name_of(extent)});
      }
    }
    segment_.next = std::move(next);
  }

  [[nodiscard]] std::string name_of(const Size& extent) const {
    for (const auto& [name, size] : named_) {
      if (same(size, extent)) return name;
    }
    return cat(entry_.step, ":", extent.hash().low);
  }

  const Model& model_;
  const Entry& entry_;
  Environment& environment_;
  Segment segment_;
  HostValues host_;
  Nesting nesting_;
  size_t step_ = 0;
  Slot read_back_count_ = 0;
  std::map<Slot, ir::ValueId> defined_;
  std::unordered_map<Slot, ir::ValueId> sources_;  ///< Inputs and weights, which join the graph as they are first read.
  std::map<std::string, Size> named_;
};

}  // namespace

ir::Hash Entry::key() const {
  ir::Hash key;
  key.add(step);
  for (const auto& [slot, dimensions] : shapes) {
    key.add(slot).add(dimensions.size());
    for (const Dimension& dimension : dimensions) key.add(dimension.size).add(std::hash<std::string>()(dimension.name));
  }
  return key;
}

Entry first_entry(const Model& model) {
  Entry entry;
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    if (const auto& shape = model.inputs[i].shape) entry.shapes[static_cast<Slot>(i)] = *shape;
  }
  return entry;
}

Segment lower_segment(const Model& model, const Entry& entry, Environment& environment) {
  return SegmentBuilder(model, entry, environment).build();
}

}  // namespace ortvk::ops
