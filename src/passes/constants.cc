#include "passes/constants.h"

#include <algorithm>
#include <map>
#include <optional>

#include "ir/rewrite.h"
#include "passes/uses.h"

namespace ortvk::passes {

using ir::Expr;
using ir::Node;
using ir::ValueId;

namespace {

Node renumbered(Node node, const std::map<ValueId, ValueId>& numbers) {
  // Loads are first moved clear of all values' numbers, so that none can be taken for one that has been renumbered.
  const auto apply = [&](const auto& number_of) {
    for (Expr* expr : node.expressions()) {
      *expr = ir::transform(*expr, [&](const Expr& x) {
        return x.op() == ir::Op::kLoad ? std::optional(ir::load(number_of(x->id), x.type(), x->sizes, x.operand(0)))
                                       : std::nullopt;
      });
    }
  };
  apply([&](ValueId value) { return -1 - numbers.at(value); });
  apply([](ValueId value) { return -1 - value; });
  return node;
}

/// Nothing if the node depends on an input or on a symbol.
std::optional<ir::Hash> key_of(const Node& node, const std::map<ValueId, ir::Hash>& keys) {
  const ir::Shape domain = node.domain();
  if (node.is<ir::Input>() || node.is<ir::Append>() || node.is<ir::Recurrence>() || node.is<ir::DeltaRule>() ||
      !ir::is_static(domain))
    return std::nullopt;
  ir::Hash key;
  key.add(static_cast<uint64_t>(node.type)).add(node.op.index()).add(node.shape.size());
  for (const ir::Size& extent : domain) key.add(extent.hash());
  if (const auto* constant = std::get_if<ir::Constant>(&node.op)) return key.add(constant->key);

  std::map<ValueId, ValueId> numbers;
  for (const ValueId operand : node.operands()) {
    if (!keys.contains(operand)) return std::nullopt;
    numbers.emplace(operand, static_cast<ValueId>(numbers.size()));
    key.add(keys.at(operand));
  }
  const Node anonymous = renumbered(node, numbers);
  for (const Expr* expr : anonymous.expressions()) {
    if (ir::has_symbols(*expr)) return std::nullopt;
    key.add(expr->hash());
  }
  if (const auto* reduce = std::get_if<ir::Reduce>(&node.op)) key.add(static_cast<uint64_t>(reduce->reduction));
  if (const auto* attention = std::get_if<ir::Attention>(&node.op))
    key.add(static_cast<uint64_t>(attention->zero_rows));
  if (const auto* scan = std::get_if<ir::Scan>(&node.op)) {
    key.add(static_cast<uint64_t>(scan->reduction)).add(scan->axis).add(scan->exclusive ? 1 : 0);
    key.add(scan->reverse ? 1 : 0);
  }
  if (const auto* rows = std::get_if<ir::Rows>(&node.op)) {
    for (const auto& stage : rows->stages) key.add(static_cast<uint64_t>(stage.reduction)).add(rows->row_rank);
  }
  return key;
}

}  // namespace

std::vector<Foldable> find_foldable(const ir::Graph& graph) {
  const Uses uses(graph);
  std::map<ValueId, ir::Hash> keys;
  for (const ValueId value : uses.order()) {
    if (uses.is_output(value)) continue;
    if (const auto key = key_of(graph[value], keys)) keys.emplace(value, *key);
  }
  std::vector<Foldable> foldable;
  for (const auto& [value, key] : keys) {
    const auto& readers = uses.readers(value);
    const bool is_read =
        std::any_of(readers.begin(), readers.end(), [&](ValueId reader) { return !keys.contains(reader); });
    if (is_read && graph[value].is_computed()) foldable.push_back({value, key});
  }
  return foldable;
}

ir::Graph extract(const ir::Graph& graph, std::span<const ValueId> roots) {
  ir::Graph part;
  std::map<ValueId, ValueId> numbers;
  bool needs_names = false;
  for (const ValueId value : graph.order(roots)) {
    needs_names |= graph[value].origin >= 0;
    numbers.emplace(value, part.add(renumbered(graph[value], numbers)));
  }
  for (const ValueId root : roots) part.outputs.push_back({numbers.at(root), graph[root].shape});
  if (needs_names) {
    part.origins = graph.origins;
    part.messages = graph.messages;
  }
  return part;
}

}  // namespace ortvk::passes
