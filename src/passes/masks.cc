#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "ir/polynomial.h"
#include "ir/rewrite.h"
#include "passes/inlining.h"
#include "passes/passes.h"
#include "passes/uses.h"

namespace ortvk::passes {

using ir::Expr;
using ir::Index;
using ir::Node;
using ir::Size;

namespace {

/// The scores that a thread on matrices takes together.
constexpr int64_t kKeysInLoad = 8;

/// Whether a load in a score gathers its elements one by one, from a tensor that may as well be made in another form.
bool is_scattered(const ir::Graph& graph, const Uses& uses, const Node& attention, const Expr& load) {
  const size_t key = attention.shape.size();
  const Node& source = graph[load->id];
  const auto is_attention = [&](ir::ValueId reader) { return graph[reader].is<ir::Attention>(); };
  const bool is_free = source.is<ir::Map>()
                           ? !uses.is_output(load->id) && std::ranges::all_of(uses.readers(load->id), is_attention)
                           : source.is<ir::Constant>() && !ir::has_symbols(load);
  if (!is_free || !is_move(load) || !load.operand(0).is(1) || !load.dependence().on_axis(key) ||
      bits(source.type) < 8) {
    return false;
  }
  const Size rest = graph.position(load) - Size::axis(key, attention.domain()[key]);
  return rest.dependence().on_axis(key) || !is_multiple(rest, kKeysInLoad) ||
         !is_multiple(source.shape.back(), kKeysInLoad);
}

/// The same elements, from a tensor with just the axes that the load depends on. Nothing if that would be larger.
std::optional<Expr> along_keys(ir::Graph& graph, const Node& attention, const Expr& load,
                               ir::HashMap<ir::ValueId>& made) {
  const ir::Shape domain = attention.domain();
  std::vector<size_t> axes;
  for (size_t axis = 0; axis < domain.size(); ++axis) {
    if (load.dependence().on_axis(axis)) axes.push_back(axis);
  }
  const Node& source = graph[load->id];
  ir::Shape shape = ir::permuted(domain, axes);
  if (typical_count(shape) > typical_count(source.shape)) return std::nullopt;
  const Size keys = std::exchange(shape.back(), round_up(shape.back(), kKeysInLoad));

  const Index own = ir::axes_over(shape);
  Index index(domain.size());
  for (size_t i = 0; i < axes.size(); ++i) index[axes[i]] = own[i];
  const Expr moved = ir::substitute(load, index);
  const Expr element =
      ir::when(below(own.back(), keys), source.is_computed() ? element_at(moved, source.result) : moved);
  ir::Hash key = element.hash().add(static_cast<uint64_t>(source.type));
  for (const Size& extent : shape) key.add(extent.hash());
  const auto [entry, is_new] = made.try_emplace(key);
  if (is_new) entry->second = graph.add({source.type, shape, ir::Map{}, element, source.origin, source.origins});
  return graph.load(entry->second, ir::permuted(ir::axes_over(domain), axes));
}

}  // namespace

void lay_masks(ir::Graph& graph, const Settings& settings) {
  if (!settings.matrices) return;
  const Uses uses(graph);
  ir::HashMap<ir::ValueId> made;
  for (const ir::ValueId value : uses.order()) {
    Node& node = graph[value];
    auto* attention = std::get_if<ir::Attention>(&node.op);
    if (attention == nullptr || !attention->half || attention->end_key.defined()) continue;
    for (const Expr& load : ir::loads_in(attention->score)) {
      if (!is_scattered(graph, uses, node, load)) continue;
      if (const auto laid = along_keys(graph, node, load, made))
        attention->score = ir::replace(attention->score, load, *laid);
    }
  }
}

}  // namespace ortvk::passes
