#include "ir/trace.h"

#include <utility>

#include "ir/error.h"

namespace ortvk::ir {
namespace {

thread_local Trace* current_trace = nullptr;

Trace& active_trace() {
  if (current_trace == nullptr) fail("internal error: a decision on a symbolic size outside a compilation");
  return *current_trace;
}

}  // namespace

Trace::Trace() : outer_(std::exchange(current_trace, this)) {}
Trace::~Trace() { current_trace = outer_; }
Trace* Trace::current() { return current_trace; }

bool decide(const Expr& condition) {
  if (condition.op() == Op::kConstant) return condition.is(1);
  Trace& trace = active_trace();
  const bool outcome = trace.values_.holds(condition);
  const Expr guard = outcome ? condition : ~condition;
  if (trace.guarded_.insert(guard.hash()).second) trace.guards_.push_back(guard);
  return outcome;
}

Scalar fix(const Expr& value) {
  if (value.op() == Op::kConstant) return value->constant;
  const Scalar first = active_trace().values().evaluate(value);
  const Expr expected = constant(value.type(), first);
  decide(is_nan(expected).is(1) ? is_nan(value) : equal(value, expected));
  return first;
}

int64_t Size::fix() const { return ir::fix(value_of(*this)).integer; }

bool operator==(const Size& a, const Size& b) {
  return a.is_constant() && b.is_constant() ? a.offset() == b.offset() : decide(equals(a, b));
}

bool operator<(const Size& a, const Size& b) {
  return a.is_constant() && b.is_constant() ? a.offset() < b.offset() : decide(below(a, b));
}

}  // namespace ortvk::ir
