#include "ops/model/segment.h"

#include <algorithm>
#include <string>
#include <utility>

#include "ir/expr.h"
#include "ir/polynomial.h"
#include "ir/trace.h"
#include "ops/model/host_values.h"
#include "ops/model/slots.h"
#include "ops/model/unroller.h"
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
        slots_(model, entry, environment, segment_),
        unroller_(model, entry, slots_, segment_),
        host_(segment_.graph, [this](const ir::Node& node, const Size& at) { return slots_.leaf(node, at); }),
        step_(entry.step) {}

  Segment build() {
    try {
      for (; step_ < model_.steps.size(); ++lowered_) step_ = lower(model_.steps[step_]);
      for (const Slot slot : model_.outputs) slots_.add_output(slot, slots_.value_of(slot));
    } catch (const Interruption& interruption) {
      for (const auto& [slot, value] : interruption.read_back) slots_.define(slot, {graph(), value});
      unroller_.hand_over(slots_.hand_over(step_, [this](Slot slot) { return is_live(slot); }));
    }
    return std::move(segment_);
  }

  ir::Graph& graph() override { return segment_.graph; }
  [[nodiscard]] size_t input_count() const override { return model_.steps[step_].inputs.size(); }

  std::optional<Value> optional_input(size_t i) override {
    const std::vector<Slot>& inputs = model_.steps[step_].inputs;
    return i < inputs.size() && inputs[i] != kAbsent ? std::optional(slots_.value_of(inputs[i])) : std::nullopt;
  }

  Value run_number() override { return unroller_.mixed_with_turns(slots_.value_of(kRunNumber)); }

  std::vector<Expr> host_elements(const Value& x) override {
    const int64_t count = x.count().fix();
    if (count > kMostHostElements) fail("a tensor of shape ", x.shape(), " is too large to describe a shape");
    std::vector<Expr> elements;
    for (int64_t position = 0; position < count; ++position) {
      const std::optional<Expr> element = host_.element(x.id(), position);
      if (!element && lowered_ == 0) fail("internal error: the host needs a value that was not read back");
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
      if (slots_.was_left(slot)) {
        value = slots_.value_of(slot);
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
    return lowered_ != 0 && nesting_.depth(x) > kDeepestSize;
  }

  void end_at_deep_sizes(const Step& step) {
    for (const Slot slot : step.inputs) {
      const Shape* shape = slots_.defined_shape(slot);
      if (shape == nullptr) continue;
      for (const Size& extent : *shape) {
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
      if (step.next_if_false) return ir::decide(condition(input(0))) ? step.next : *step.next_if_false;
      if (step.loop) return steer_loop(step, *step.loop);
      const Outputs outputs = step.lower(*this);
      for (size_t i = 0; i < step.outputs.size(); ++i) {
        if (step.outputs[i] == kAbsent) continue;
        if (i >= outputs.size() || (i < step.output_types.size() && outputs[i].type() != step.output_types[i])) {
          fail("output ", i, " is missing, or is not of the type that the model declares");
        }
        for (const Size& extent : outputs[i].shape()) {
          if (extent < 0) fail("the result would have the shape ", outputs[i].shape());
        }
        slots_.define(step.outputs[i], outputs[i]);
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

  size_t steer_loop(const Step& step, size_t loop) {
    if (!step.lower) {
      const std::optional<size_t> next = unroller_.test(loop, lowered_);
      if (!next) throw Interruption();
      return *next;
    }
    const Outputs outputs = step.lower(*this);
    if (step_ == model_.loops[loop].tail) {
      unroller_.end_turn(loop, condition(outputs.front()), std::span(outputs).subspan(1));
    } else {
      unroller_.start(loop, size(outputs.front()), std::span(outputs).subspan(1));
    }
    return step.next;
  }

  Expr condition(const Value& x) {
    if (x.count() != 1) fail("the condition must have exactly one element");
    return host_elements(x).front();
  }

  [[nodiscard]] bool is_live(Slot slot) const {
    const auto own = static_cast<size_t>(slot);
    return own < model_.last_use.size() ? model_.last_use[own] >= step_ : slot >= first_slot_of_step();
  }

  const Model& model_;
  Segment segment_;
  Slots slots_;
  Unroller unroller_;
  HostValues host_;
  Nesting nesting_;
  size_t step_;
  size_t lowered_ = 0;  ///< The steps before it in this segment.
  Slot read_back_count_ = 0;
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
