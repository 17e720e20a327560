#include <algorithm>
#include <utility>
#include <vector>

#include "ir/rewrite.h"
#include "passes/inlining.h"
#include "passes/passes.h"
#include "passes/uses.h"

namespace ortvk::passes {

using ir::Expr;
using ir::Index;
using ir::Node;
using ir::Size;
using ir::ValueId;

namespace {

/// Two expressions are compared as trees, which for a long one with shared parts would never end.
constexpr int kCostliestShared = 16;

/// Whether the node is a product of many rows whose weight has its columns first, and whose epilogue reads only
/// weights.
bool is_projection(const ir::Graph& graph, const Uses& uses, ValueId value, const Settings& settings) {
  const Node& node = graph[value];
  const auto* product = std::get_if<ir::Product>(&node.op);
  if (product == nullptr || node.shape.size() < 2 || !node.shape.back().is_constant() || !uses.is_private(value)) {
    return false;
  }
  const Expr& weight = product->b;
  const size_t column = node.shape.size() - 1;
  if (weight.op() != ir::Op::kLoad || !weight.operand(0).is(1) || weight->sizes.empty() ||
      !uses.is_private(weight->id) || product->extents.size() != 1 ||
      weight.dependence().axes != uint64_t{3} << column || product->a.dependence().on_axis(column) ||
      ir::has_symbols(weight)) {
    return false;
  }
  const auto is_constant = [&](ValueId operand) { return graph[operand].is<ir::Constant>(); };
  const Node& stored = graph[weight->id];
  const bool is_weight =
      stored.is<ir::Constant>() || (stored.is<ir::Map>() && std::ranges::all_of(stored.operands(), is_constant));
  return is_weight && typical_count(stored.shape) <= static_cast<double>(settings.tuning.cached_elements) &&
         typical_count(std::span(node.shape).first(column)) > static_cast<double>(settings.tuning.gemv_rows) &&
         std::ranges::all_of(ir::loads_in(node.result), [&](const Expr& load) { return is_constant(load->id); });
}

bool are_alike(const ir::Graph& graph, const Node& first, const Node& other) {
  const auto& a = std::get<ir::Product>(first.op);
  const auto& b = std::get<ir::Product>(other.op);
  const Node& weight = graph[a.b->id];
  const Node& other_weight = graph[b.b->id];
  return first.type == other.type && first.result.type() == other.result.type() && ir::same(first.shape, other.shape) &&
         same(a.a, b.a) && a.half == b.half && a.significand == b.significand && ir::same(a.extents, b.extents) &&
         ir::same(a.b->sizes, b.b->sizes) && weight.type == other_weight.type &&
         ir::same(weight.shape, other_weight.shape);
}

/// Like `select`, but what both sides do alike is done once, after choosing between their biases or the like.
Expr either(const Expr& condition, const Expr& a, const Expr& b) {
  if (same(a, b)) return a;
  const bool is_alike = a.op() == b.op() && a.op() >= ir::Op::kNegate && a.type() == b.type() &&
                        a.operand(0).type() == b.operand(0).type() && cost_of(a) <= kCostliestShared;
  if (!is_alike) return select(condition, a, b);
  std::vector<Expr> operands;
  for (size_t i = 0; i < a->operands.size(); ++i) operands.push_back(either(condition, a.operand(i), b.operand(i)));
  return rebuild(a, std::move(operands), {});
}

/// Makes one of several nodes of one shape, which lie one after another along `axis`. `element` gives a part's.
template <class Element, class Choose>
std::pair<ir::Shape, Expr> side_by_side(ir::Shape shape, size_t axis, size_t count, Choose choose, Element element) {
  const Size extent = shape[axis];
  shape[axis] = extent * count;
  Index index = ir::axes_over(shape);
  const Size part = index[axis] / extent;
  index[axis] = index[axis] % extent;
  Expr result = element(0, index);
  for (size_t i = 1; i < count; ++i) result = choose(below(part, i), result, element(i, index));
  return {shape, result};
}

/// The element of part number `part` of `whole`.
Expr part_of(const ir::Graph& graph, ValueId whole, const ir::Shape& shape, size_t axis, size_t part) {
  Index index = ir::axes_over(shape);
  index[axis] += shape[axis] * part;
  return graph.load(whole, std::move(index));
}

/// The weights, one after another. Each can be rebuilt from that.
ValueId join_weights(ir::Graph& graph, const std::vector<ValueId>& weights) {
  const Node first = graph[weights.front()];
  auto [shape, element] = side_by_side(first.shape, 0, weights.size(), ir::branch, [&](size_t i, const Index& index) {
    const Node& weight = graph[weights[i]];
    return weight.is_computed() ? ir::substitute(weight.result, index) : graph.load(weights[i], index);
  });
  const ValueId joined = graph.add({.type = first.type, .shape = std::move(shape), .op = ir::Map{}, .result = element});
  for (size_t i = 0; i < weights.size(); ++i) {
    const Expr part = part_of(graph, joined, first.shape, 0, i);
    const auto from_joined = [&](const Index& index) { return ir::substitute(part, index); };
    if (!graph[weights[i]].is_computed()) {
      record_inverse(graph, graph.load(weights[i], ir::axes_over(first.shape)), first.shape, from_joined);
    }
    for (const ir::Graph::Inverse& inverse : graph.inverses) {
      Expr& rebuilt = graph[inverse.rebuilt].result;
      if (rebuilt.op() == ir::Op::kLoad && rebuilt->id == weights[i]) rebuilt = element_at(rebuilt, part);
    }
  }
  return joined;
}

void join(ir::Graph& graph, const std::vector<ValueId>& parts, Node& reader) {
  Node joined = graph[parts.front()];
  const ir::Shape own_shape = joined.shape;
  const size_t column = own_shape.size() - 1;
  auto& product = std::get<ir::Product>(joined.op);
  std::tie(joined.shape, joined.result) =
      side_by_side(own_shape, column, parts.size(), either,
                   [&](size_t i, const Index& index) { return ir::substitute(graph[parts[i]].result, index); });
  // The weight's coordinates must run on into the next weight as its columns do into the next product.
  const Index axes = ir::axes_over(joined.domain());
  Index later = axes;
  later[column] += own_shape[column];
  const Expr weight = ir::substitute(product.b, axes);
  Index expected = weight->sizes;
  expected.front() += graph[weight->id].shape.front();
  if (!ir::same(ir::substitute(product.b, later)->sizes, expected)) return;

  std::vector<ValueId> weights;
  for (const ValueId part : parts) {
    weights.push_back(std::get<ir::Product>(graph[part].op).b->id);
    joined.absorb_origins(graph[part]);
  }
  product.b = graph.load(join_weights(graph, weights), weight->sizes);
  const ValueId whole = graph.add(std::move(joined));
  for (Expr* expr : reader.expressions()) {
    *expr = ir::transform(*expr, [&](const Expr& x) -> std::optional<Expr> {
      const auto part = x.op() == ir::Op::kLoad ? std::ranges::find(parts, x->id) : parts.end();
      if (part == parts.end()) return std::nullopt;
      return element_at(x, part_of(graph, whole, own_shape, column, static_cast<size_t>(part - parts.begin())));
    });
  }
}

}  // namespace

void join_projections(ir::Graph& graph, const Settings& settings) {
  if (settings.fusion != gpu::Fusion::kAll) return;
  const Uses uses(graph);
  for (const ValueId value : uses.order()) {
    if (!graph[value].is<ir::Attention>()) continue;
    std::vector<ValueId> parts = graph[value].operands();
    std::erase_if(parts, [&](ValueId part) { return !is_projection(graph, uses, part, settings); });
    if (parts.size() < 2) continue;
    // In cross-attention the queries have rows of their own, and the keys and values are still alike.
    const Node& typical = graph[parts[are_alike(graph, graph[parts[0]], graph[parts[1]]) ? 0 : parts.size() - 1]];
    std::erase_if(parts, [&](ValueId part) { return !are_alike(graph, typical, graph[part]); });
    if (parts.size() > 1) join(graph, parts, graph[value]);
  }
}

}  // namespace ortvk::passes
