#include <utility>

#include "ir/rewrite.h"
#include "passes/passes.h"

namespace ortvk::passes {

using ir::Expr;
using ir::Index;
using ir::Node;
using ir::Reduction;
using ir::Shape;
using ir::Size;

namespace {

/// Spells one attention as scores, their greatest and their sum, and a second product.
void spell_out(ir::Graph& graph, ir::ValueId value) {
  Node& node = graph[value];
  const ir::Attention attention = std::get<ir::Attention>(node.op);
  const ir::DType type = attention.score.type();
  const Expr total = ir::local(0, type);
  const Expr hidden = identity_of(Reduction::kMax, type);
  const Shape lines(node.shape.begin(), node.shape.end() - 1);
  const Shape pairs = ir::joined(lines, Shape{attention.keys});
  const Index line = ir::axes_over(lines);
  const Index pair = ir::axes_over(pairs);
  const auto add = [&](const Shape& shape, ir::Primitive op, const Expr& result) {
    return graph.add({type, shape, std::move(op), result, node.origin, node.origins});
  };

  const Index axes = ir::joined(line, Index{0, pair.back(), Size::axis(pairs.size(), attention.features)});
  const auto moved = [&](const Expr& expr) { return ir::substitute(expr, axes); };
  Expr score = moved(attention.score);
  Expr values = attention.value;
  if (attention.end_key.defined()) {
    const Expr seen = ~below(pair.back(), to_size(moved(attention.first_key))) &
                      below(pair.back(), to_size(moved(attention.end_key)));
    score = select(seen, score, hidden);
    Index last = ir::axes_over(node.domain());
    const Size key = last[node.shape.size()];
    last[lines.size() - 1] = lines.back() - 1;
    values = ir::when(below(key, to_size(ir::substitute(attention.end_key, last))), values);
  }
  const ir::Product dots{{attention.features}, moved(attention.query), moved(attention.key), attention.half};
  const Expr scores = graph.load(add(pairs, dots, score), pair);
  const Expr greatest = graph.load(add(lines, ir::Reduce{Reduction::kMax, {attention.keys}, scores}, total), line);
  const Expr weight = exp(scores - greatest);
  const Expr with_sink = attention.sink.defined() ? total + exp(moved(attention.sink) - greatest) : total;
  const Expr sum = graph.load(add(lines, ir::Reduce{Reduction::kSum, {attention.keys}, weight}, with_sink), line);
  const bool gives_zeros = attention.zero_rows != ir::ZeroRows::kNone || attention.end_key.defined();
  const Expr share = gives_zeros ? select(equal(greatest, hidden), 0, weight / sum) : weight / sum;
  const Index weighted = ir::joined(line, Index{Size::axis(node.shape.size(), attention.keys)});
  node.op = ir::Product{{attention.keys}, graph.load(add(pairs, ir::Map{}, share), weighted), values, attention.half};
}

}  // namespace

void spell_wide_attention(ir::Graph& graph, const Settings& settings) {
  for (const ir::ValueId value : graph.order()) {
    const auto* attention = std::get_if<ir::Attention>(&graph[value].op);
    if (attention == nullptr) continue;
    if (attention->score.type() != ir::DType::kF32 || !settings.fits_attention(attention->features) ||
        !settings.fits_attention(graph[value].shape.back().offset())) {
      spell_out(graph, value);
    }
  }
}

}  // namespace ortvk::passes
