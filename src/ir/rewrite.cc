#include "ir/rewrite.h"

#include <algorithm>
#include <utility>

#include "ir/error.h"
#include "ir/polynomial.h"

namespace ortvk::ir {
namespace {

using Rule = std::function<std::optional<Expr>(const Expr&)>;

class Walker {
 public:
  std::function<void(const Expr&)> on_expr;
  std::function<void(const Atom&)> on_atom;

  void walk(const Expr& expr) {
    if (!seen_.insert(expr.hash()).second) return;
    for (const Size& size : expr->sizes) walk(size);
    for (const Expr& operand : expr->operands) walk(operand);
    if (on_expr) on_expr(expr);
  }

 private:
  void walk(const Size& size) {
    if (!on_atom && !size.dependence().memory && !size.dependence().locals) return;
    for (const Term& term : size.terms()) {
      for (const AtomPtr& atom : term.factors) {
        if (!seen_.insert(atom->hash).second) continue;
        if (atom->kind == Atom::Kind::kOpaque) walk(atom->value);
        walk(atom->a);
        walk(atom->b);
        if (on_atom) on_atom(*atom);
      }
    }
  }

  HashSet seen_;
};

class Rewriter {
 public:
  explicit Rewriter(const Rule& rule) : rule_(&rule) {}
  explicit Rewriter(std::span<const Size> axes) : axes_(axes) {}

  Expr rewrite(const Expr& expr) {
    if (rule_ == nullptr && expr.dependence().axes == 0) return expr;
    if (const auto known = exprs_.find(expr.hash()); known != exprs_.end()) return known->second;
    bool changed = false;
    std::vector<Expr> operands;
    for (const Expr& operand : expr->operands) changed |= !same(operands.emplace_back(rewrite(operand)), operand);
    std::vector<Size> sizes;
    for (const Size& size : expr->sizes) changed |= !same(sizes.emplace_back(rewrite(size)), size);
    Expr result = changed ? rebuild(expr, std::move(operands), std::move(sizes)) : expr;
    // Folding may have left one of the operands, which the rule has seen already.
    if (rule_ != nullptr) {
      if (!changed || !results_.contains(result.hash())) result = (*rule_)(result).value_or(result);
      results_.insert(result.hash());
    }
    exprs_.emplace(expr.hash(), result);
    return result;
  }

 private:
  [[nodiscard]] bool affects(Dependence dependence) const {
    return rule_ != nullptr ? dependence.memory || dependence.locals : dependence.axes != 0;
  }

  Size rewrite(const Size& size) {
    if (!affects(size.dependence())) return size;
    std::vector<Term> unaffected;
    std::vector<Size> parts;
    for (const Term& term : size.terms()) {
      if (std::ranges::none_of(term.factors, [&](const AtomPtr& atom) { return affects(atom->dependence); })) {
        unaffected.push_back(term);
        continue;
      }
      Size product = term.coefficient;
      for (const AtomPtr& atom : term.factors) {
        auto known = atoms_.find(atom->hash);
        if (known == atoms_.end()) known = atoms_.emplace(atom->hash, rewrite(atom)).first;
        product *= known->second;
      }
      parts.push_back(product);
    }
    return Size(size.offset(), std::move(unaffected)) + sum(parts);
  }

  Size rewrite(const AtomPtr& atom) {
    if (!affects(atom->dependence)) return to_size(atom);
    switch (atom->kind) {
      case Atom::Kind::kAxis:
        if (static_cast<size_t>(atom->id) >= axes_.size()) fail("internal error: axis ", atom->id, " has no value");
        return axes_[static_cast<size_t>(atom->id)];
      case Atom::Kind::kQuotient:
        return recombine(rewrite(atom->a)) / rewrite(atom->b);
      case Atom::Kind::kRemainder:
        return recombine(rewrite(atom->a)) % rewrite(atom->b);
      case Atom::Kind::kMin:
        return min(rewrite(atom->a), rewrite(atom->b));
      case Atom::Kind::kMax:
        return max(rewrite(atom->a), rewrite(atom->b));
      default:
        return to_size(rewrite(atom->value));
    }
  }

  const Rule* rule_ = nullptr;
  std::span<const Size> axes_;
  HashMap<Expr> exprs_;
  HashMap<Size> atoms_;
  HashSet results_;
};

}  // namespace

void visit(const Expr& expr, const std::function<void(const Expr&)>& visitor) {
  Walker walker;
  walker.on_expr = visitor;
  walker.walk(expr);
}

std::vector<Expr> loads_in(const Expr& expr) {
  std::vector<Expr> loads;
  visit(expr, [&](const Expr& part) {
    if (part.op() == Op::kLoad) loads.push_back(part);
  });
  return loads;
}

bool contains(const Expr& expr, const Expr& part) {
  bool found = false;
  visit(expr, [&](const Expr& candidate) { found |= same(candidate, part); });
  return found;
}

bool has_symbols(const Expr& expr) {
  bool found = false;
  Walker walker;
  walker.on_atom = [&](const Atom& atom) { found |= atom.kind == Atom::Kind::kSymbol; };
  walker.walk(expr);
  return found;
}

void mark_symbols(const Expr& expr, std::vector<bool>& symbols) {
  Walker walker;
  walker.on_atom = [&](const Atom& atom) {
    if (atom.kind == Atom::Kind::kSymbol) symbols.at(static_cast<size_t>(atom.id)) = true;
  };
  walker.walk(expr);
}

Expr transform(const Expr& expr, const Rule& rule) { return Rewriter(rule).rewrite(expr); }

Expr replace(const Expr& expr, const Expr& part, const Expr& replacement) {
  return transform(expr, [&](const Expr& x) { return same(x, part) ? std::optional(replacement) : std::nullopt; });
}

Expr substitute(const Expr& expr, std::span<const Size> axes) { return Rewriter(axes).rewrite(expr); }

Expr only_if(const Expr& condition, const Expr& value) {
  if (condition.is(1)) return value;
  return transform(value, [&](const Expr& x) -> std::optional<Expr> {
    if (x.op() == Op::kLoad) return load(x->id, x.type(), x->sizes, x.operand(0) & condition);
    if (x.op() == Op::kRequire) return require(x.operand(0), x->id, x.operand(1) & condition);
    return std::nullopt;
  });
}

Expr when(const Expr& condition, const Expr& value) {
  Expr limited = only_if(condition, value);
  const bool zero_already = value.op() == Op::kLoad || (value.op() == Op::kCast && value.operand(0).op() == Op::kLoad);
  return zero_already ? limited : select(condition, limited, 0);
}

Expr branch(const Expr& condition, const Expr& a, const Expr& b) {
  return select(condition, only_if(condition, a), only_if(~condition, b));
}

}  // namespace ortvk::ir
