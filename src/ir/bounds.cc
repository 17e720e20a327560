// What can be shown about the range of a size.
#include <algorithm>
#include <array>
#include <cmath>

#include "ir/polynomial.h"

namespace ortvk::ir {
namespace {

bool unbounded(int64_t x) { return x == INT64_MIN || x == INT64_MAX; }

/// Results this large count as unbounded, which keeps interval arithmetic clear of overflow.
constexpr double kHuge = 4e18;

int64_t saturating_multiply(int64_t a, int64_t b) {
  const double estimate = static_cast<double>(a) * static_cast<double>(b);
  if (std::abs(estimate) < kHuge) return a * b;
  return estimate < 0 ? INT64_MIN : INT64_MAX;
}

/// `limit` is the extreme on the side that is being bounded: the answer that is always safe.
int64_t saturating_add(int64_t a, int64_t b, int64_t limit) {
  const double estimate = static_cast<double>(a) + static_cast<double>(b);
  return unbounded(a) || unbounded(b) || std::abs(estimate) >= 2 * kHuge ? limit : a + b;
}

Interval operator*(Interval a, Interval b) {
  const auto [low, high] = std::minmax({saturating_multiply(a.low, b.low), saturating_multiply(a.low, b.high),
                                        saturating_multiply(a.high, b.low), saturating_multiply(a.high, b.high)});
  return {low, high};
}

Interval quotient_interval(Interval a, Interval divisor) {
  const int64_t least = std::max<int64_t>(divisor.low, 1);
  const int64_t most = std::max<int64_t>(divisor.high, 1);
  return {a.low == INT64_MIN ? a.low : floor_divide(a.low, a.low < 0 ? least : most),
          a.high == INT64_MAX ? a.high : floor_divide(a.high, a.high < 0 ? most : least)};
}

std::optional<Size> uniform_bound(const Size& size, bool upper);

/// The largest value of an atom that varies within a dispatch, in terms of the run's symbols.
std::optional<Size> uniform_maximum(const Atom& atom) {
  switch (atom.kind) {
    case Atom::Kind::kAxis:
      return atom.a - 1;
    case Atom::Kind::kRemainder:
      return uniform_bound(atom.b - 1, true);
    case Atom::Kind::kQuotient: {
      const auto top = uniform_bound(atom.a, true);
      if (!top || !atom.b.dependence().uniform()) break;
      const Division exact = divide(*top + 1, atom.b);
      return exact.remainder.is(0) ? exact.quotient - 1 : *top / atom.b;
    }
    case Atom::Kind::kMin:
      if (atom.a.dependence().uniform()) return atom.a;
      if (atom.b.dependence().uniform()) return atom.b;
      break;
    default:
      break;
  }
  if (atom.interval.high > kMaxElements) return std::nullopt;
  return atom.interval.high;
}

std::optional<Size> uniform_bound(const Size& size, bool upper) {
  std::vector<Term> uniform;
  std::vector<Size> parts;
  for (const Term& term : size.terms()) {
    if (std::ranges::all_of(term.factors, [](const AtomPtr& factor) { return factor->dependence.uniform(); })) {
      uniform.push_back(term);
      continue;
    }
    const bool largest = upper == (term.coefficient > 0);
    Size product = term.coefficient;
    for (const AtomPtr& factor : term.factors) {
      if (factor->interval.low < 0) return std::nullopt;
      if (factor->dependence.uniform()) {
        product *= to_size(factor);
        continue;
      }
      const auto extreme = largest ? uniform_maximum(*factor) : factor->interval.low;
      if (!extreme) return std::nullopt;
      product *= *extreme;
    }
    parts.push_back(product);
  }
  return Size(size.offset(), std::move(uniform)) + sum(parts);
}

}  // namespace

Interval operator+(Interval a, Interval b) {
  return {saturating_add(a.low, b.low, INT64_MIN), saturating_add(a.high, b.high, INT64_MAX)};
}

Interval interval_of(const Atom& atom) {
  const Interval a = atom.a.interval();
  const Interval b = atom.b.interval();
  const auto below = [](int64_t end) {
    return Interval{0, unbounded(end) ? INT64_MAX : std::max<int64_t>(end - 1, 0)};
  };
  switch (atom.kind) {
    case Atom::Kind::kAxis:
      return below(a.high);
    case Atom::Kind::kQuotient: {
      Interval quotient = quotient_interval(a, b);
      if (quotient.low < 0 && is_nonnegative(atom.a)) quotient.low = 0;
      return quotient;
    }
    case Atom::Kind::kRemainder:
      return below(b.high);
    case Atom::Kind::kMin:
      return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Atom::Kind::kMax:
      return {std::max(a.low, b.low), std::max(a.high, b.high)};
    default:
      return atom.interval;
  }
}

Interval interval_of(const std::vector<Term>& terms) {
  Interval sum{0, 0};
  for (const Term& term : terms) {
    Interval product{term.coefficient, term.coefficient};
    for (const AtomPtr& factor : term.factors) product = product * factor->interval;
    sum = sum + product;
  }
  return sum;
}

bool is_nonnegative(const Size& size) {
  if (size.interval().low >= 0) return true;
  if (size.dependence().uniform()) return false;
  const auto least = uniform_bound(size, false);
  return least && least->interval().low >= 0;
}

}  // namespace ortvk::ir
