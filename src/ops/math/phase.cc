#include "ops/math/phase.h"

#include <numbers>
#include <string>

#include "ir/graph.h"
#include "ir/rewrite.h"

namespace ortvk::ops {
namespace {

using ir::Op;

/// The maps between the parts and the last selection: the inner selection, the sum, the arctangent and the quotient.
constexpr int kSpellingDepth = 4;

/// What an unconditional load of a map's element computes. Anything else is given back.
Expr opened(const ir::Graph& graph, const Expr& x) {
  if (x.op() != Op::kLoad || !x.operand(0).is(1) || !graph[x->id].is<ir::Map>()) return x;
  return ir::substitute(graph[x->id].result, x->sizes);
}

/// Whether `x` reads a transform's output, through any views, casts and scalings.
bool reads_spectrum(const ir::Graph& graph, Expr x) {
  while (x.defined()) {
    const bool scales = (x.op() == Op::kMultiply || x.op() == Op::kDivide) && x.operand(1).dependence().uniform();
    if (scales || x.op() == Op::kCast) {
      x = Expr(x.operand(0));
      continue;
    }
    if (x.op() != Op::kLoad || !graph[x->id].is<ir::Map>()) break;
    const ir::Node& node = graph[x->id];
    const std::string& op = graph.origins.at(static_cast<size_t>(node.origin)).op;
    if (op == "DFT" || op == "STFT") return true;
    x = node.result;
  }
  return false;
}

Expr exporters_spelling(const Expr& y, const Expr& x, DType type) {
  const Expr pi = cast(std::numbers::pi, type);
  const Expr angle = atan(y / x);
  return select(x < 0, select(y > 0, angle + pi, angle - pi), angle);
}

/// Takes no notice of a zero's sign.
Expr arctangent2(const Expr& y, const Expr& x) {
  const Expr acute = select(equal(y, 0) & equal(x, 0), 0, atan(abs(y) / abs(x)));
  const Expr upper = select(x < 0, std::numbers::pi - acute, acute);
  return select(y < 0, -upper, upper);
}

}  // namespace

std::optional<Value> as_phase(const Value& selection) {
  const ir::Graph& graph = selection.graph();
  Expr spelled = graph[selection.id()].result;
  if (spelled.op() != Op::kSelect) return std::nullopt;
  const Expr angle = opened(graph, spelled.operand(2));
  if (angle.op() != Op::kAtan) return std::nullopt;
  const Expr slope = opened(graph, angle.operand(0));
  if (slope.op() != Op::kDivide) return std::nullopt;
  const Expr& y = slope.operand(0);
  const Expr& x = slope.operand(1);
  if (!reads_spectrum(graph, y) || !reads_spectrum(graph, x)) return std::nullopt;

  for (int depth = 0; depth < kSpellingDepth; ++depth) {
    spelled = ir::transform(
        spelled, [&](const Expr& part) { return same(part, y) || same(part, x) ? part : opened(graph, part); });
  }
  if (!same(spelled, exporters_spelling(y, x, selection.type()))) return std::nullopt;
  return map(like(selection), [&](const Index&) { return arctangent2(y, x); });
}

}  // namespace ortvk::ops
