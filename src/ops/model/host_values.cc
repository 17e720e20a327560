#include "ops/model/host_values.h"

#include "ir/error.h"
#include "ir/rewrite.h"
#include "ir/trace.h"

namespace ortvk::ops {

using ir::Expr;
using ir::Op;

namespace {

/// Past these limits it is no longer bookkeeping, and the device does it.
constexpr int kDeepestChain = 100;
constexpr int kMostSteps = 2000;
constexpr int64_t kMostTerms = 16;

struct OnDevice {};

}  // namespace

std::optional<Expr> HostValues::element(ir::ValueId value, int64_t position) {
  depth_ = 0;
  steps_ = 0;
  try {
    return compute(value, position);
  } catch (const OnDevice&) {
    return std::nullopt;
  }
}

Expr HostValues::compute(ir::ValueId value, int64_t position) {
  if (const auto known = known_.find({value, position}); known != known_.end()) return known->second;
  const ir::Node& node = graph_[value];
  if (!node.is_computed()) return known_[{value, position}] = leaf_(node, position);
  if (++depth_ > kDeepestChain || ++steps_ > kMostSteps) throw OnDevice();

  ir::Index index = ir::unflatten(position, node.shape);
  Expr result = ir::substitute(node.result, index);
  if (const auto* reduce = std::get_if<ir::Reduce>(&node.op)) {
    const ir::Size terms = ir::product(reduce->extents);
    if (!terms.is_constant() || terms.offset() > kMostTerms) throw OnDevice();
    Expr total = identity_of(reduce->reduction, reduce->term.type());
    for (int64_t term = 0; term < terms.offset(); ++term) {
      const ir::Index axes = ir::joined(index, ir::unflatten(term, reduce->extents));
      total = combine(reduce->reduction, total, resolve(ir::substitute(reduce->term, axes)));
    }
    result = ir::replace(result, ir::local(0, total.type()), total);
  } else if (!node.is<ir::Map>()) {
    throw OnDevice();
  }
  result = resolve(result);
  if (arithmetic_type(node.type) != node.type) result = cast(result, node.type);
  --depth_;
  return known_[{value, position}] = result;
}

/// Fixing the position in an input would compile a Loop's body again for each row of a table that it walks.
Expr HostValues::load(ir::ValueId value, const ir::Size& position) {
  if (position.is_constant() || !graph_[value].is<ir::Input>()) return compute(value, position.fix());
  ir::Hash key = position.hash();
  Expr& element = picked_[key.add(value)];
  if (!element.defined()) element = leaf_(graph_[value], position);
  return element;
}

Expr HostValues::resolve(const Expr& expr) {
  return ir::transform(expr, [&](const Expr& part) -> std::optional<Expr> {
    switch (part.op()) {
      case Op::kLoad:
        return decide(part.operand(0)) ? load(part->id, graph_.position(part)) : cast(0, part.type());
      case Op::kRequire:
        if (!decide(part.operand(1))) return part.operand(0);
        if (!decide(part.operand(0))) fail(graph_.messages.at(static_cast<size_t>(part->id)));
        return ir::boolean(true);
      case Op::kSelect:
        // Deciding keeps sizes plain, so that later algebra sees which of them are equal.
        if (part.type() != ir::DType::kI64) return std::nullopt;
        return part.operand(decide(part.operand(0)) ? 1 : 2);
      default:
        return std::nullopt;
    }
  });
}

}  // namespace ortvk::ops
