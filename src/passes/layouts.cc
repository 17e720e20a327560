#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "ir/rewrite.h"
#include "passes/inlining.h"
#include "passes/passes.h"

namespace ortvk::passes {

using ir::Expr;
using ir::Node;
using ir::ValueId;

namespace {

/// The axes from `first` to `last`, outermost in `load`'s tensor first. One that it lacks stays behind its neighbour.
std::vector<size_t> memory_order(const Expr& load, size_t first, size_t last) {
  std::vector<size_t> depth(last);
  for (size_t axis = first; axis < last; ++axis) {
    depth[axis] = axis > first ? depth[axis - 1] : 0;
    for (size_t i = 0; i < load->sizes.size(); ++i) {
      if (load->sizes[i].dependence().on_axis(axis)) depth[axis] = i;
    }
  }
  std::vector<size_t> order(last - first);
  std::iota(order.begin(), order.end(), first);
  std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) { return depth[a] < depth[b]; });
  return order;
}

/// The load whose order the node should follow: the one that spans most axes, and of those one that a product wrote.
std::optional<Expr> leading_load(const ir::Graph& graph, const Expr& expr) {
  std::optional<Expr> best;
  std::pair<int, int> best_merit{0, 0};
  for (const Expr& load : ir::loads_in(expr)) {
    const Node& source = graph[load->id];
    const std::pair merit{std::popcount(load.dependence().axes),
                          source.is<ir::Product>() ? 2 : int{source.is_computed()}};
    if (source.is<ir::Constant>() || merit <= best_merit) continue;
    best = load;
    best_merit = merit;
  }
  return best;
}

bool spans(const Expr& expr, const ir::Shape& shape) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!shape[axis].is(1) && !expr.dependence().on_axis(axis)) return false;
  }
  return true;
}

/// Computes a map once along the axes that it does not depend on, and leaves a broadcast view.
ValueId drop_broadcasts(ir::Graph& graph, ValueId value) {
  Node small = graph[value];
  if (!small.is<ir::Map>() || spans(small.result, small.shape)) return value;
  ir::Index index = ir::axes_over(graph[value].shape);
  for (size_t axis = 0; axis < small.shape.size(); ++axis) {
    if (small.result.dependence().on_axis(axis)) continue;
    // An empty map must stay empty, since what it would read may not exist.
    small.shape[axis] = graph[value].shape[axis] == 0 ? 0 : 1;
    index[axis] = 0;
  }
  const ValueId source = graph.add(std::move(small));
  redirect(graph, value, source, std::move(index));
  return source;
}

/// Returns whether `value` became a view of a node that is stored in another order.
bool follow_memory_order(ir::Graph& graph, ValueId value) {
  Node node = graph[value];
  auto* reduce = std::get_if<ir::Reduce>(&node.op);
  const auto leader = leading_load(graph, reduce != nullptr ? reduce->term : node.result);
  if (!leader || !spans(*leader, node.shape)) return false;
  const size_t rank = node.shape.size();
  const ir::Shape domain = node.domain();
  const std::vector<size_t> outer = memory_order(*leader, 0, rank);
  std::vector<size_t> order = memory_order(*leader, rank, domain.size());
  order.insert(order.begin(), outer.begin(), outer.end());
  if (std::is_sorted(order.begin(), order.end())) return false;

  const ir::Shape extents = ir::permuted(domain, order);
  const ir::Index axes = ir::unpermuted(ir::axes_over(extents), order);
  for (Expr* expr : node.expressions()) *expr = ir::substitute(*expr, axes);
  node.shape = ir::permuted(node.shape, outer);
  if (reduce != nullptr) reduce->extents.assign(extents.begin() + static_cast<std::ptrdiff_t>(rank), extents.end());
  redirect(graph, value, graph.add(std::move(node)), ir::permuted(ir::axes_over(graph[value].shape), outer));
  return true;
}

}  // namespace

void choose_layouts(ir::Graph& graph) {
  for (const ValueId value : graph.order()) {
    Node& node = graph[value];
    inline_views(graph, node);
    if (is_view(node) || !(node.is<ir::Map>() || node.is<ir::Reduce>())) continue;
    const ValueId stored = drop_broadcasts(graph, value);
    if (follow_memory_order(graph, stored) && stored != value) inline_views(graph, node);
  }
}

}  // namespace ortvk::passes
