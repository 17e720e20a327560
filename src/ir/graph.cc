#include "ir/graph.h"

#include <algorithm>
#include <iterator>

#include "ir/rewrite.h"

namespace ortvk::ir {
namespace {

template <class Pointer, class AnyNode>
std::vector<Pointer> expressions_of(AnyNode& node) {
  std::vector<Pointer> all;
  if (auto* reduce = std::get_if<Reduce>(&node.op)) all = {&reduce->term};
  if (auto* product = std::get_if<Product>(&node.op)) {
    all = {&product->a, &product->b, &product->gate, &product->statistic};
  }
  if (auto* attention = std::get_if<Attention>(&node.op)) {
    all = {&attention->query,     &attention->key,     &attention->value, &attention->score,
           &attention->first_key, &attention->end_key, &attention->sink};
  }
  if (auto* append = std::get_if<Append>(&node.op)) all = {&append->first, &append->fresh, &append->kept};
  if (auto* rows = std::get_if<Rows>(&node.op)) {
    for (auto& stage : rows->stages) all.push_back(&stage.term);
  }
  if (auto* recurrence = std::get_if<Recurrence>(&node.op)) {
    for (auto& phase : recurrence->phases) {
      for (auto& term : phase.terms) all.push_back(&term);
      for (auto& update : phase.updates) all.push_back(&update);
    }
    for (auto& element : recurrence->initial) all.push_back(&element);
  }
  if (auto* rule = std::get_if<DeltaRule>(&node.op)) {
    all = {&rule->query, &rule->key, &rule->value, &rule->decay, &rule->rate, &rule->initial};
  }
  if (auto* scan = std::get_if<Scan>(&node.op)) all = {&scan->term, &scan->restart};
  if (auto* sort = std::get_if<Sort>(&node.op)) all = {&sort->key};
  if (auto* scatter = std::get_if<Scatter>(&node.op)) all = {&scatter->target};
  if (auto* suppress = std::get_if<Suppress>(&node.op)) {
    all = {&suppress->eligible, &suppress->conflict, &suppress->limit};
  }
  all.push_back(&node.result);
  std::erase_if(all, [](const Expr* expr) { return !expr->defined(); });
  return all;
}

}  // namespace

Shape Node::domain() const {
  if (const auto* reduce = std::get_if<Reduce>(&op)) return joined(shape, reduce->extents);
  if (const auto* product = std::get_if<Product>(&op)) return joined(shape, product->extents);
  if (const auto* recurrence = std::get_if<Recurrence>(&op)) return joined(shape, recurrence->extents);
  if (const auto* attention = std::get_if<Attention>(&op)) {
    return joined(shape, Shape{attention->keys, attention->features});
  }
  if (const auto* rule = std::get_if<DeltaRule>(&op))
    return joined(shape, Shape{rule->steps, rule->features, rule->queries});
  if (const auto* sort = std::get_if<Sort>(&op)) return joined(shape, Shape{sort->candidates, sort->words});
  if (const auto* scatter = std::get_if<Scatter>(&op)) return joined(shape, scatter->extents);
  if (is<Suppress>()) return joined(shape, Shape{shape.back()});
  return shape;
}

std::vector<Expr*> Node::expressions() { return expressions_of<Expr*>(*this); }
std::vector<const Expr*> Node::expressions() const { return expressions_of<const Expr*>(*this); }

std::vector<ValueId> Node::operands() const {
  std::vector<ValueId> values;
  for (const Expr* expr : expressions()) {
    for (const Expr& load : loads_in(*expr)) values.push_back(load->id);
  }
  std::sort(values.begin(), values.end());
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return values;
}

void Node::absorb_origins(const Node& other) {
  std::vector<int> merged;
  std::set_union(origins.begin(), origins.end(), other.origins.begin(), other.origins.end(),
                 std::back_inserter(merged));
  // Each view of a long chain absorbs all those before it. Only the ends are kept, or the lists would be quadratic.
  constexpr std::ptrdiff_t kKeptAtEachEnd = 256;
  if (std::ssize(merged) > 2 * kKeptAtEachEnd)
    merged.erase(merged.begin() + kKeptAtEachEnd, merged.end() - kKeptAtEachEnd);
  origins = std::move(merged);
}

ValueId Graph::add(Node node) {
  nodes_.push_back(std::move(node));
  return static_cast<ValueId>(nodes_.size()) - 1;
}

std::vector<ValueId> Graph::order(std::span<const ValueId> roots) const {
  std::vector<ValueId> sorted;
  std::vector<bool> entered(size());
  // Depth first without recursion: a value is pushed to be entered, and its complement to be left.
  std::vector<ValueId> stack(roots.rbegin(), roots.rend());
  while (!stack.empty()) {
    const ValueId value = stack.back();
    stack.pop_back();
    if (value < 0) {
      sorted.push_back(-1 - value);
    } else if (!entered[static_cast<size_t>(value)]) {
      entered[static_cast<size_t>(value)] = true;
      stack.push_back(-1 - value);
      // The operand that comes last in the model goes first: it heads the longest chain, so the others wait least.
      std::vector<ValueId> operands = (*this)[value].operands();
      std::stable_sort(operands.begin(), operands.end(),
                       [&](ValueId a, ValueId b) { return (*this)[a].origin < (*this)[b].origin; });
      stack.insert(stack.end(), operands.begin(), operands.end());
    }
  }
  return sorted;
}

std::vector<ValueId> Graph::order() const {
  std::vector<ValueId> roots;
  for (const Output& output : outputs) roots.push_back(output.value);
  return order(roots);
}

Expr Graph::load(ValueId value, Index index) const { return ir::load(value, (*this)[value].type, std::move(index)); }

Size Graph::position(const Expr& load) const { return flatten(load->sizes, (*this)[load->id].shape); }

}  // namespace ortvk::ir
