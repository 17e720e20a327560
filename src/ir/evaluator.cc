#include "ir/evaluator.h"

#include <algorithm>

#include "ir/error.h"
#include "ir/polynomial.h"

namespace ortvk::ir {

int Evaluator::add_symbol(int64_t value) {
  symbols_.push_back(value);
  return static_cast<int>(symbols_.size()) - 1;
}

int64_t Evaluator::evaluate(const Size& size) {
  int64_t sum = size.offset();
  for (const Term& term : size.terms()) {
    int64_t product = term.coefficient;
    for (const AtomPtr& atom : term.factors) product = checked_multiply(product, evaluate(*atom));
    sum = checked_add(sum, product);
  }
  return sum;
}

std::vector<int64_t> Evaluator::evaluate(const Shape& shape) {
  std::vector<int64_t> extents;
  extents.reserve(shape.size());
  for (const Size& extent : shape) extents.push_back(evaluate(extent));
  return extents;
}

int64_t Evaluator::evaluate(const Atom& atom) {
  if (atom.kind == Atom::Kind::kSymbol) return symbols_.at(static_cast<size_t>(atom.id));
  if (atom.kind == Atom::Kind::kOpaque) return evaluate(atom.value).integer;
  if (atom.kind == Atom::Kind::kAxis) fail("internal error: the host was asked for the value of a loop axis");
  if (const auto known = known_.find(atom.hash); known != known_.end()) return known->second;
  const int64_t a = evaluate(atom.a);
  const int64_t b = evaluate(atom.b);
  int64_t value = atom.kind == Atom::Kind::kMin ? std::min(a, b) : std::max(a, b);
  if (atom.kind == Atom::Kind::kQuotient) value = floor_divide(a, b);
  if (atom.kind == Atom::Kind::kRemainder) value = b == 0 ? 0 : a - checked_multiply(floor_divide(a, b), b);
  known_.emplace(atom.hash, value);
  return value;
}

Scalar Evaluator::evaluate(const Expr& expr) {
  if (expr->operands.empty()) return compute(expr);
  if (const auto known = known_.find(expr.hash()); known != known_.end()) return {known->second};
  const Scalar value = compute(expr);
  known_.emplace(expr.hash(), value.integer);
  return value;
}

Scalar Evaluator::compute(const Expr& expr) {
  switch (expr.op()) {
    case Op::kConstant:
      return expr->constant;
    case Op::kSize:
      return {evaluate(expr->sizes.front())};
    case Op::kNonNegative:
      return {evaluate(expr->sizes.front()) >= 0 ? 1 : 0};
    case Op::kIsZero:
      return {evaluate(expr->sizes.front()) == 0 ? 1 : 0};
    case Op::kLoad:
    case Op::kLocal:
    case Op::kRequire:
      fail("internal error: the host was asked for a value that only the device has");
    case Op::kCast:
      return convert(evaluate(expr.operand(0)), expr.operand(0).type(), expr->target);
    case Op::kBitcast:
      return bitcast(evaluate(expr.operand(0)), expr->source, expr->target);
    case Op::kSelect:
      return evaluate(expr.operand(holds(expr.operand(0)) ? 1 : 2));
    default:
      return apply(expr.op(), expr.operand(0).type(), evaluate(expr.operand(0)),
                   expr->operands.size() > 1 ? evaluate(expr.operand(1)) : Scalar{});
  }
}

}  // namespace ortvk::ir
