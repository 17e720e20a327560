// The symbols of one compilation, with the first run's values, and the guards that its decisions leave.
#pragma once

#include <cstdint>
#include <vector>

#include "ir/evaluator.h"
#include "ir/expr.h"

namespace ortvk::ir {

/// While a trace lives, comparisons of sizes on its thread consult it.
class Trace {
 public:
  Trace();
  ~Trace();
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;

  /// Null outside a compilation.
  static Trace* current();

  Size add_symbol(int64_t value, Interval range) { return Size::symbol(values_.add_symbol(value), range); }
  /// The first run's values. Reading them leaves no guard, so what they steer must be right for any value.
  Evaluator& values() { return values_; }
  /// What was compiled holds for exactly the runs on which all of these are true.
  [[nodiscard]] const std::vector<Expr>& guards() const { return guards_; }

  friend bool decide(const Expr& condition);

 private:
  Evaluator values_;
  std::vector<Expr> guards_;
  HashSet guarded_;
  Trace* outer_;
};

/// The value of a uniform condition on the first run. Leaves a guard unless it is constant.
bool decide(const Expr& condition);
/// The value of a uniform expression on the first run. Leaves a guard unless it is constant.
Scalar fix(const Expr& value);

}  // namespace ortvk::ir
