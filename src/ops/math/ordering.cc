#include "ops/math/ordering.h"

#include <utility>

namespace ortvk::ops {
namespace {

/// A node whose primitive hands a total of `type` to `finish`.
Value add_node(const Result& result, ir::Primitive primitive, DType type, const Finish& finish) {
  const Expr total = ir::local(0, type);
  const Value value = map(result, [&](const Index& index) { return finish ? finish(index, total) : total; });
  result.graph[value.id()].op = std::move(primitive);
  return value;
}

Value scatter(ir::Graph& graph, const Size& elements, const Size& updates, const Item& target, bool exact) {
  const ir::Scatter primitive{{updates}, target(Size::axis(1, updates)), exact};
  return add_node({graph, DType::kI32, {elements}}, primitive, DType::kI32, {});
}

}  // namespace

Value scan(const Result& result, Reduction reduction, const ScanOrder& order, const Element& term, const Finish& finish,
           const Element& restart) {
  const Index index = ir::axes_over(result.shape);
  const ir::Scan primitive{reduction,     order.axis,  order.exclusive,
                           order.reverse, term(index), restart ? restart(index) : ir::boolean(false)};
  return add_node(result, primitive, primitive.term.type(), finish);
}

Expr sort_key(const Expr& x) {
  const bool wide = bits(x.type()) == 64;
  const DType key = wide ? DType::kU64 : DType::kU32;
  const Expr top = cast(1, key) << (bits(key) - 1);
  if (!is_float(x.type())) return is_signed_integer(x.type()) ? cast(x, key) ^ top : cast(x, key);
  const Expr pattern = bitcast(x, x.type(), key);
  const Expr magnitude = pattern & ~top;
  const Expr infinity = cast(wide ? int64_t{0x7FF} << 52 : int64_t{0xFF} << 23, key);
  return select(magnitude > infinity, ~cast(0, key), select(pattern < top, top + magnitude, top - magnitude));
}

Value sort(const Result& result, const Size& candidates, const Size& words, const Term& key, const Finish& finish) {
  const size_t rank = result.shape.size();
  const Expr each = key(part(ir::axes_over(result.shape), 0, rank - 1), ir::axes_over(Shape{candidates, words}, rank));
  return add_node(result, ir::Sort{candidates, words, each}, DType::kI32, finish);
}

Value last_updates(ir::Graph& graph, const Size& elements, const Size& updates, const Item& target) {
  return scatter(graph, elements, updates, target, false);
}

Value only_updates(ir::Graph& graph, const Size& elements, const Size& updates, const Item& target) {
  return scatter(graph, elements, updates, target, true);
}

Value suppress(ir::Graph& graph, const Shape& shape, const Element& eligible, const Term& conflict, const Expr& limit) {
  const Index index = ir::axes_over(shape);
  const Index earlier = with(index, shape.size() - 1, Size::axis(shape.size(), shape.back()));
  return add_node({graph, DType::kBool, shape}, ir::Suppress{eligible(index), conflict(index, earlier), limit},
                  DType::kBool, {});
}

Selection select_where(Call& call, const Size& items, const Item& chosen, std::vector<Value> carried) {
  ir::Graph& graph = call.graph();
  const Value counted = scan({graph, DType::kI32, {items}}, Reduction::kSum, {},
                             [&](const Index& i) { return cast(chosen(i[0]), DType::kI32); });
  carried.push_back(counted);
  carried.push_back(
      map({graph, DType::kI32, {}}, [&](const Index&) { return when(below(0, items), counted.at({items - 1})); }));
  carried = call.read_back(std::move(carried));
  const Size count = max(call.size(carried.back()), 0);
  carried.pop_back();
  const Value tally = carried.back();
  carried.pop_back();

  const Value numbers = only_updates(graph, count, items, [&](const Size& item) {
    const Expr before = when(below(0, item), tally.at({item - 1}));
    return select(before < tally.at({item}), before, -1);
  });
  return {numbers, tally, std::move(carried)};
}

}  // namespace ortvk::ops
