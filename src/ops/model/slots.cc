#include "ops/model/slots.h"

#include <algorithm>
#include <utility>

#include "ir/error.h"
#include "ir/trace.h"

namespace ortvk::ops {

Value Slots::value_of(Slot slot) {
  if (const auto found = defined_.find(slot); found != defined_.end()) return {segment_.graph, found->second};
  auto known = sources_.find(slot);
  if (known == sources_.end()) {
    const auto weight = model_.weights.find(slot);
    known = sources_.emplace(slot, weight != model_.weights.end() ? add_weight(weight->second) : add_input(slot)).first;
  }
  return {segment_.graph, known->second};
}

ir::ValueId Slots::add_weight(const Model::Weight& weight) {
  ir::Node node{weight.type, Shape(weight.shape.begin(), weight.shape.end()), ir::Constant{weight.key}};
  if (weight.is_zero || ir::product(node.shape).is(1)) {
    node.result = weight.is_zero ? ir::constant(node.type, {}) : leaf(node, 0);
    node.op = ir::Map{};
    node.origin = static_cast<int>(segment_.graph.origins.size()) - 1;
  }
  return segment_.graph.add(std::move(node));
}

ir::ValueId Slots::add_input(Slot slot) {
  const std::span<const int64_t> extents = environment_.shape_of(slot);
  const auto declared = left_.find(slot);
  const bool is_declared = declared != left_.end() && declared->second.size() == extents.size();
  Shape shape;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (extents[axis] > ir::kMaxElements)
      fail("an extent of ", extents[axis], " is beyond the limit of ", ir::kMaxElements);
    Size extent = add_symbol({SymbolSource::Kind::kExtent, slot, static_cast<int64_t>(axis)}, extents[axis],
                             {0, ir::kMaxElements});
    const Dimension dimension = is_declared ? declared->second[axis] : Dimension();
    if (dimension.size >= 0 || !dimension.name.empty()) {
      const Size expected = dimension.size >= 0 ? dimension.size : named_.emplace(dimension.name, extent).first->second;
      if (extent == expected) extent = expected;
    }
    shape.push_back(extent);
  }
  segment_.inputs.push_back({slot, extents.size()});
  return segment_.graph.add({environment_.type_of(slot), std::move(shape), ir::Input{segment_.inputs.size() - 1}});
}

Size Slots::add_symbol(const SymbolSource& source, int64_t value, ir::Interval range) {
  segment_.symbols.push_back(source);
  return ir::Trace::current()->add_symbol(value, range);
}

Expr Slots::leaf(const ir::Node& node, const Size& position) {
  if (const auto* weight = std::get_if<ir::Constant>(&node.op)) {
    return ir::constant(node.type, environment_.weight_element(weight->key, node.type, position.offset()));
  }
  const Slot slot = slot_of(node);
  const int64_t first_position = ir::Trace::current()->values().evaluate(position);
  // A symbol holds a scalar's 64 bits, which for a float are a double's.
  const Expr bits = ir::value_of(add_symbol({SymbolSource::Kind::kElement, slot, position},
                                            environment_.element(slot, first_position).integer, {}));
  return cast(is_float(node.type) ? bitcast(bits, DType::kI64, DType::kF64) : bits, arithmetic_type(node.type));
}

Slot Slots::slot_of(const ir::Node& input) const { return segment_.inputs[std::get<ir::Input>(input.op).index].slot; }

Size Slots::counter(Slot slot) {
  return add_symbol({SymbolSource::Kind::kElement, slot, 0}, environment_.element(slot, 0).integer, {0, INT64_MAX});
}

const Shape* Slots::defined_shape(Slot slot) const {
  const auto found = defined_.find(slot);
  return found == defined_.end() ? nullptr : &segment_.graph[found->second].shape;
}

void Slots::forget(Slot first, Slot end) {
  defined_.erase(defined_.lower_bound(first), defined_.lower_bound(end));
  left_.erase(left_.lower_bound(first), left_.lower_bound(end));
}

void Slots::add_output(Slot slot, const Value& value) {
  segment_.graph.outputs.push_back({value.id(), value.shape()});
  segment_.outputs.push_back(slot);
}

Entry& Slots::hand_over(size_t step, const std::function<bool(Slot)>& is_live) {
  Entry& next = segment_.next.emplace(Entry{step, left_});
  std::erase_if(next.shapes, [&](const auto& entry) { return !is_live(entry.first); });
  for (const auto& [slot, value] : defined_) {
    if (!is_live(slot)) continue;
    const ir::Node& node = segment_.graph[value];
    if (node.is<ir::Input>()) {
      segment_.renamed[slot] = slot_of(node);
    } else {
      add_output(slot, {segment_.graph, value});
    }
    next.shapes[slot] = dimensions_of(node.shape);
  }
  return next;
}

std::vector<Dimension> Slots::dimensions_of(const Shape& shape) const {
  std::vector<Dimension> dimensions;
  for (const Size& extent : shape) {
    const auto named = std::ranges::find_if(named_, [&](const auto& known) { return same(known.second, extent); });
    if (extent.is_constant()) {
      dimensions.push_back({extent.offset(), ""});
    } else {
      dimensions.push_back({-1, named != named_.end() ? named->first : cat(first_step_, ":", extent.hash().low)});
    }
  }
  return dimensions;
}

}  // namespace ortvk::ops
