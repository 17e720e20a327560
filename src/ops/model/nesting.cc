#include "ops/model/nesting.h"

#include <algorithm>

#include "ir/polynomial.h"

namespace ortvk::ops {

int Nesting::depth(const ir::Size& size) {
  int deepest = 0;
  for (const ir::Term& term : size.terms()) {
    for (const ir::AtomPtr& atom : term.factors) {
      auto known = known_.find(atom->hash);
      if (known == known_.end()) {
        const int inner =
            atom->kind == ir::Atom::Kind::kOpaque ? depth(atom->value) : std::max(depth(atom->a), depth(atom->b));
        known = known_.emplace(atom->hash, inner + 1).first;
      }
      deepest = std::max(deepest, known->second);
    }
  }
  return deepest;
}

int Nesting::depth(const ir::Expr& expr) {
  if (const auto known = known_.find(expr.hash()); known != known_.end()) return known->second;
  int inner = 0;
  for (const ir::Size& size : expr->sizes) inner = std::max(inner, depth(size));
  for (const ir::Expr& operand : expr->operands) inner = std::max(inner, depth(operand));
  return known_[expr.hash()] = inner + 1;
}

}  // namespace ortvk::ops
