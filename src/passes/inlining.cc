#include "passes/inlining.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "ir/error.h"
#include "ir/polynomial.h"
#include "ir/rewrite.h"
#include "ir/trace.h"

namespace ortvk::passes {

using ir::Expr;
using ir::Op;

namespace {

/// Beyond this a view is stored, so that a long chain of them cannot grow without bound.
constexpr int kCostliestView = 48;
/// Fewer channels than this do not fill one wide load, so their order in memory matters little.
constexpr int64_t kFewChannels = 8;
constexpr int64_t kTypicalSymbol = 128;

int cost_of(const ir::Size& size, ir::HashSet& seen) {
  int cost = 0;
  for (const ir::Term& term : size.terms()) {
    for (const ir::AtomPtr& atom : term.factors) {
      if (atom->dependence.uniform() || atom->kind == ir::Atom::Kind::kAxis || !seen.insert(atom->hash).second)
        continue;
      cost += 2 + cost_of(atom->a, seen) + cost_of(atom->b, seen);
    }
  }
  return cost;
}

/// A window reads each element several times, so it should find the channels side by side.
bool scatters_channels(const ir::Graph& graph, const ir::Node& reader, const Expr& load) {
  const auto* product = std::get_if<ir::Product>(&reader.op);
  const Expr& view = graph[load->id].result;
  if (product == nullptr || product->extents.size() < 2 || view.op() != Op::kLoad) return false;
  if (graph[view->id].is<ir::Constant>() || typical_count(std::span(product->extents).last(1)) < kFewChannels) {
    return false;
  }
  const ir::Shape domain = reader.domain();
  const auto contiguous = [&](const Expr& x) {
    const auto stride = ir::stride_of(graph.position(x), domain.size() - 1);
    return stride && stride->is(1);
  };
  const Expr inlined = element_at(load, view);
  return inlined.op() == Op::kLoad && contiguous(load) && !contiguous(inlined) &&
         typical_count(domain) > typical_count(reader.shape) * typical_count(std::span(domain).last(1));
}

}  // namespace

int cost_of(const Expr& expr) {
  constexpr int kSlowOperation = 8;
  int cost = 0;
  ir::HashSet seen;
  ir::visit(expr, [&](const Expr& part) {
    if (part.dependence().uniform()) return;
    cost += part.op() >= Op::kDivide ? kSlowOperation : 1;
    for (const ir::Size& size : part->sizes) cost += cost_of(size, seen);
  });
  return cost;
}

bool is_move(const Expr& expr) {
  const Expr& load = expr.op() == Op::kCast ? expr.operand(0) : expr;
  return load.op() == Op::kLoad && ir::loads_in(load).size() == 1;
}

bool is_view(const ir::Node& node) {
  if (!node.is<ir::Map>()) return false;
  return (is_move(node.result) || !node.result.dependence().memory) && cost_of(node.result) <= kCostliestView;
}

Expr element_at(const Expr& load, const Expr& element) {
  return ir::when(load.operand(0), ir::substitute(element, load->sizes));
}

Expr inline_maps(const ir::Graph& graph, ir::Node& reader, const Expr& expr,
                 const std::function<bool(const Expr& load)>& wanted) {
  return ir::transform(expr, [&](const Expr& part) -> std::optional<Expr> {
    if (part.op() != Op::kLoad || !graph[part->id].is<ir::Map>() || !wanted(part)) return std::nullopt;
    const ir::Node& map = graph[part->id];
    // A view of the work of its own operation, such as the transpose that ends a convolution, adds no name.
    const bool is_tail = map.result.op() == Op::kLoad && graph[map.result->id].origin == map.origin;
    if (!is_tail) reader.absorb_origins(map);
    return element_at(part, map.result);
  });
}

void inline_views(const ir::Graph& graph, ir::Node& reader) {
  for (Expr* expr : reader.expressions()) {
    *expr = inline_maps(graph, reader, *expr, [&](const Expr& load) {
      return is_view(graph[load->id]) && !scatters_channels(graph, reader, load);
    });
  }
}

bool reads_in_order(const ir::Graph& graph, const Expr& load, const ir::Shape& shape) {
  return load.op() == Op::kLoad && load.operand(0).is(1) &&
         same(graph.position(load), ir::flatten(ir::axes_over(shape), shape)) &&
         ir::product(graph[load->id].shape) == ir::product(shape);
}

void record_inverse(ir::Graph& graph, const Expr& load, const ir::Shape& domain,
                    const std::function<Expr(const ir::Index&)>& element, bool exact) {
  const ir::Size position = graph.position(load);
  std::vector<std::pair<int64_t, size_t>> strides;
  for (size_t axis = 0; axis < domain.size(); ++axis) {
    if (!load.dependence().on_axis(axis)) continue;
    const auto stride = ir::stride_of(position, axis);
    if (!stride) return;
    strides.emplace_back(stride->offset(), axis);
  }
  std::ranges::sort(strides);
  const ir::Node& source = graph[load->id];
  const ir::Size place = ir::flatten(ir::axes_over(source.shape), source.shape);
  ir::Index index(domain.size());
  int64_t covered = 1;
  for (const auto& [stride, axis] : strides) {
    if (stride != covered) return;
    index[axis] = place / stride % domain[axis];
    covered *= domain[axis].offset();
  }
  if (position.offset() != 0 || !load.operand(0).is(1) || !ir::product(source.shape).is(covered)) return;
  const ir::ValueId rebuilt =
      graph.add({.type = source.type, .shape = source.shape, .op = ir::Map{}, .result = element(index)});
  graph.inverses.push_back({load->id, rebuilt, exact});
}

void redirect(ir::Graph& graph, ir::ValueId value, ir::ValueId source, ir::Index index) {
  ir::Node& node = graph[value];
  node.op = ir::Map{};
  node.result = graph.load(source, std::move(index));
  node.origins.clear();
}

double typical_count(std::span<const ir::Size> extents) {
  double count = 1;
  std::optional<ir::Evaluator> typical;
  for (const ir::Size& extent : extents) {
    if (extent.is_constant()) {
      count *= static_cast<double>(extent.offset());
      continue;
    }
    if (!typical) typical.emplace(std::vector(ir::Trace::current()->values().symbols().size(), kTypicalSymbol));
    try {
      count *= static_cast<double>(std::max<int64_t>(typical->evaluate(extent), 1));
    } catch (const Error&) {
      count *= ir::kMaxElements;  // A product of many symbols overflowed.
    }
  }
  return count;
}

}  // namespace ortvk::passes
