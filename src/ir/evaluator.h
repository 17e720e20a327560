// Works out uniform sizes and expressions on the host, from one run's symbols.
#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "ir/expr.h"

namespace ortvk::ir {

struct Atom;

class Evaluator {
 public:
  Evaluator() = default;
  explicit Evaluator(std::vector<int64_t> symbols) : symbols_(std::move(symbols)) {}

  /// Gives the next symbol its value, and returns its number.
  int add_symbol(int64_t value);
  [[nodiscard]] std::span<const int64_t> symbols() const { return symbols_; }

  int64_t evaluate(const Size& size);
  std::vector<int64_t> evaluate(const Shape& shape);
  Scalar evaluate(const Expr& expr);
  bool holds(const Expr& condition) { return evaluate(condition).integer != 0; }

 private:
  int64_t evaluate(const Atom& atom);
  Scalar compute(const Expr& expr);

  std::vector<int64_t> symbols_;
  HashMap<int64_t> known_;  ///< Sizes share their parts, so without this a deep one would take exponential time.
};

}  // namespace ortvk::ir
