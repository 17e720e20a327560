// What each slot holds while a segment is lowered, and what the segment leaves to the next.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <unordered_map>

#include "ops/model/segment.h"
#include "ops/value.h"

namespace ortvk::ops {

class Slots {
 public:
  Slots(const Model& model, const Entry& entry, Environment& environment, Segment& segment)
      : model_(model), first_step_(entry.step), left_(entry.shapes), environment_(environment), segment_(segment) {}

  /// Inputs and weights join the graph as they are first read.
  Value value_of(Slot slot);
  void define(Slot slot, const Value& value) { defined_[slot] = value.id(); }
  /// Null unless this segment has defined it.
  [[nodiscard]] const Shape* defined_shape(Slot slot) const;
  /// Whether the entry has it.
  [[nodiscard]] bool was_left(Slot slot) const { return left_.contains(slot); }
  /// Forgets the values in these slots, as a new turn of a loop must.
  void forget(Slot first, Slot end);

  /// An element of an input or a constant.
  Expr leaf(const ir::Node& node, const Size& position);
  /// One of an earlier segment's counters.
  Size counter(Slot slot);

  void add_output(Slot slot, const Value& value);
  /// Ends the segment before `step`.
  Entry& hand_over(size_t step, const std::function<bool(Slot)>& is_live);
  [[nodiscard]] std::vector<Dimension> dimensions_of(const Shape& shape) const;

 private:
  ir::ValueId add_weight(const Model::Weight& weight);
  ir::ValueId add_input(Slot slot);
  Size add_symbol(const SymbolSource& source, int64_t value, ir::Interval range);
  [[nodiscard]] Slot slot_of(const ir::Node& input) const;

  const Model& model_;
  size_t first_step_;
  std::map<Slot, std::vector<Dimension>> left_;
  Environment& environment_;
  Segment& segment_;
  std::map<Slot, ir::ValueId> defined_;
  std::unordered_map<Slot, ir::ValueId> sources_;  ///< Inputs and weights.
  std::map<std::string, Size> named_;
};

}  // namespace ortvk::ops
