// Division of sizes, and the simplifications that keep reshaped indices cheap.
#include <algorithm>
#include <iterator>
#include <numeric>

#include "ir/polynomial.h"

namespace ortvk::ir {
namespace {

std::optional<Term> divide_term(const Term& term, const Term& divisor) {
  const auto& top = term.factors;
  const auto& bottom = divisor.factors;
  if (term.coefficient % divisor.coefficient != 0) return std::nullopt;
  if (!std::includes(top.begin(), top.end(), bottom.begin(), bottom.end(), by_hash)) return std::nullopt;
  Term quotient{term.coefficient / divisor.coefficient, {}};
  std::set_difference(top.begin(), top.end(), bottom.begin(), bottom.end(), std::back_inserter(quotient.factors),
                      by_hash);
  return quotient;
}

bool is_within(const Size& size, const Size& end) {
  return size.is(0) || (is_nonnegative(size) && is_nonnegative(end - 1 - size));
}

/// `size = steps * step + rest`, where the rest is less than one step and the step divides some divisor.
struct Steps {
  Size step;
  Size steps;
  Size rest;
};

std::optional<Steps> find_steps(const Size& size, const Size& divisor) {
  if (!divisor.is_constant() && (divisor.terms().size() != 1 || divisor.offset() != 0)) return std::nullopt;
  const Term whole = divisor.is_constant() ? Term{divisor.offset(), {}} : divisor.terms().front();
  for (const Term& term : size.terms()) {
    Term common{std::gcd(term.coefficient, whole.coefficient), {}};
    std::set_intersection(term.factors.begin(), term.factors.end(), whole.factors.begin(), whole.factors.end(),
                          std::back_inserter(common.factors), by_hash);
    const Size step = to_size(common);
    if (step.is(1) || same(step, divisor) || !is_nonnegative(step)) continue;
    const Division parts = divide(size, step);
    if (is_within(parts.remainder, step)) return Steps{step, parts.quotient, parts.remainder};
  }
  return std::nullopt;
}

}  // namespace

Division divide(const Size& dividend, const Size& divisor) {
  if (divisor.is(0)) return {0, dividend};
  if (divisor.is_constant()) {
    std::vector<Term> quotient;
    std::vector<Term> remainder;
    for (const Term& term : dividend.terms()) {
      const auto part = divide_term(term, {divisor.offset(), {}});
      (part ? quotient : remainder).push_back(part.value_or(term));
    }
    const int64_t whole = floor_divide(dividend.offset(), divisor.offset());
    return {{whole, std::move(quotient)},
            {dividend.offset() - checked_multiply(whole, divisor.offset()), std::move(remainder)}};
  }
  Division result{0, dividend};
  // Each step replaces a term by lower ones, so this ends.
  for (size_t i = 0; i < result.remainder.terms().size();) {
    const auto part = divide_term(result.remainder.terms()[i], divisor.terms().front());
    if (!part) {
      ++i;
      continue;
    }
    result.quotient += to_size(*part);
    result.remainder = result.remainder - to_size(*part) * divisor;
  }
  return result;
}

bool is_multiple(const Size& size, const Size& factor) { return divide(size, factor).remainder.is(0); }

Size operator/(const Size& a, const Size& b) {
  if (b.is(1)) return a;
  if (b.is(0)) return 0;
  if (a.is_constant() && b.is_constant()) return floor_divide(a.offset(), b.offset());
  if (b.is_constant() && b.offset() < 0) return -a / -b;
  auto [whole, rest] = divide(a, b);
  if (is_within(rest, b)) return whole;
  if (!b.is_constant() && !is_nonnegative(rest)) {
    whole = 0;
    rest = a;
  }
  if (const auto found = find_steps(rest, b)) return whole + found->steps / (b / found->step);
  const Atom* inner = sole_atom(rest);
  // Divisors that are merged without end would overflow in a long chain of strided windows.
  if (inner != nullptr && inner->kind == Atom::Kind::kQuotient && inner->b.offset() <= kMaxElements) {
    return whole + (inner->a + inner->b * rest.offset()) / (inner->b * b);
  }
  return whole + make_atom({.kind = Atom::Kind::kQuotient, .a = rest, .b = b});
}

Size operator%(const Size& a, const Size& b) {
  if (b.is(1) || b.is(0)) return 0;
  if (b.is_constant() && b.offset() < 0) return -(-a % -b);
  Size rest = divide(a, b).remainder;
  if (is_within(rest, b)) return rest;
  if (!b.is_constant() && !is_nonnegative(rest)) rest = a;
  if (const auto found = find_steps(rest, b)) return found->steps % (b / found->step) * found->step + found->rest;
  return make_atom({.kind = Atom::Kind::kRemainder, .a = rest, .b = b});
}

Size coarsen(const Size& size) {
  int64_t step = 0;
  for (const Term& term : size.terms()) step = std::gcd(step, term.coefficient);
  return step > 1 ? divide(size, step).quotient : size;
}

Size recombine(Size size) {
  const auto shorter = [&]() -> std::optional<Size> {
    for (const Term& term : size.terms()) {
      for (const AtomPtr& factor : term.factors) {
        if (factor->kind != Atom::Kind::kRemainder) continue;
        const Size weight = to_size(*divide_term(term, {1, {factor}}));
        const Size whole = factor->a - factor->a / factor->b * factor->b;
        Size candidate = size + weight * (whole - to_size(factor));
        // Both the remainder and its quotient must go, leaving at most the dividend's terms.
        if (candidate.terms().size() + 2 <= size.terms().size() + factor->a.terms().size()) return candidate;
      }
    }
    return std::nullopt;
  };
  // A round removes one split, and an index has far fewer of them than this.
  for (int round = 0; round < kMaxAxes; ++round) {
    const auto next = shorter();
    if (!next) break;
    size = *next;
  }
  return size;
}

}  // namespace ortvk::ir
