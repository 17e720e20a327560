#include "ir/size.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "ir/error.h"
#include "ir/polynomial.h"

namespace ortvk::ir {
namespace {

/// Graded lexicographic order, highest first, which long division relies on.
bool precedes(const Term& a, const Term& b) {
  if (a.factors.size() != b.factors.size()) return a.factors.size() > b.factors.size();
  return std::lexicographical_compare(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(), by_hash);
}

Size extreme(Atom::Kind kind, const Size& a, const Size& b) {
  const bool first = a.hash() < b.hash();
  return make_atom({.kind = kind, .a = first ? a : b, .b = first ? b : a});
}

bool never_exceeds(const Size& a, const Size& b) {
  if (a.interval().high <= b.interval().low) return true;
  // The difference of extreme constants, such as a Slice's bounds, may not fit.
  const auto moderate = [](const Size& size) { return size.offset() > INT64_MIN / 2 && size.offset() < INT64_MAX / 2; };
  return moderate(a) && moderate(b) && is_nonnegative(b - a);
}

}  // namespace

int64_t checked_add(int64_t a, int64_t b) {
  if (b > 0 ? a > INT64_MAX - b : a < INT64_MIN - b) fail("a size overflows 64 bits: ", a, " + ", b);
  return a + b;
}

int64_t checked_multiply(int64_t a, int64_t b) {
  const auto product = static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
  const bool small = a == static_cast<int32_t>(a) && b == static_cast<int32_t>(b);
  if (!small && a != 0 && (a == -1 ? b == INT64_MIN : product / a != b)) {
    fail("a size overflows 64 bits: ", a, " * ", b);
  }
  return product;
}

int64_t floor_divide(int64_t a, int64_t b) {
  if (b == 0) return 0;
  if (b == -1) return checked_multiply(a, -1);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

Size::Size(int64_t offset, std::vector<Term> terms) : offset_(offset) {
  if (!std::ranges::is_sorted(terms, precedes)) std::ranges::sort(terms, precedes);
  Polynomial polynomial;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      offset_ = checked_add(offset_, term.coefficient);
    } else if (!polynomial.terms.empty() && !precedes(polynomial.terms.back(), term)) {
      polynomial.terms.back().coefficient = checked_add(polynomial.terms.back().coefficient, term.coefficient);
    } else {
      polynomial.terms.push_back(std::move(term));
    }
  }
  std::erase_if(polynomial.terms, [](const Term& term) { return term.coefficient == 0; });
  if (polynomial.terms.empty()) return;
  for (const Term& term : polynomial.terms) {
    polynomial.hash.add(term.coefficient).add(term.factors.size());
    for (const AtomPtr& factor : term.factors) {
      polynomial.hash.add(factor->hash);
      polynomial.dependence |= factor->dependence;
    }
  }
  polynomial.interval = interval_of(polynomial.terms);
  polynomial_ = std::make_shared<const Polynomial>(std::move(polynomial));
}

Size Size::symbol(int id, Interval range) {
  return make_atom({.kind = Atom::Kind::kSymbol, .id = id, .interval = range});
}

Size Size::axis(size_t id, const Size& extent) {
  if (id >= kMaxAxes) fail("an operation needs more than ", kMaxAxes, " loop axes");
  if (extent.is(1)) return 0;
  return make_atom({.kind = Atom::Kind::kAxis, .id = static_cast<int>(id), .a = extent});
}

std::span<const Term> Size::terms() const { return polynomial_ ? polynomial_->terms : std::span<const Term>(); }
Hash Size::hash() const { return (polynomial_ ? Hash(polynomial_->hash) : Hash()).add(offset_); }
Dependence Size::dependence() const { return polynomial_ ? polynomial_->dependence : Dependence(); }

Interval Size::interval() const {
  const Interval constant{offset_, offset_};
  return polynomial_ ? polynomial_->interval + constant : constant;
}

Size operator+(const Size& a, const Size& b) {
  if (a.is_constant() || b.is_constant()) {
    Size sum = a.is_constant() ? b : a;
    sum.offset_ = checked_add(a.offset_, b.offset_);
    return sum;
  }
  std::vector<Term> terms;
  terms.reserve(a.terms().size() + b.terms().size());
  std::ranges::merge(a.terms(), b.terms(), std::back_inserter(terms), precedes);
  return {checked_add(a.offset_, b.offset_), std::move(terms)};
}

Size sum(std::span<const Size> parts) {
  int64_t offset = 0;
  std::vector<Term> terms;
  for (const Size& part : parts) {
    offset = checked_add(offset, part.offset());
    terms.insert(terms.end(), part.terms().begin(), part.terms().end());
  }
  return {offset, std::move(terms)};
}

Size operator*(const Size& a, const Size& b) {
  if (a.is(1)) return b;
  if (b.is(1)) return a;
  const int64_t offset = checked_multiply(a.offset_, b.offset_);
  if (a.is_constant() && b.is_constant()) return offset;
  std::vector<Term> terms;
  for (const Term& x : a.terms()) {
    if (b.offset_ != 0) terms.push_back({checked_multiply(x.coefficient, b.offset_), x.factors});
    for (const Term& y : b.terms()) {
      Term& product = terms.emplace_back(Term{checked_multiply(x.coefficient, y.coefficient), {}});
      std::merge(x.factors.begin(), x.factors.end(), y.factors.begin(), y.factors.end(),
                 std::back_inserter(product.factors), by_hash);
    }
  }
  for (const Term& y : b.terms()) {
    if (a.offset_ != 0) terms.push_back({checked_multiply(y.coefficient, a.offset_), y.factors});
  }
  return {offset, std::move(terms)};
}

Size min(const Size& a, const Size& b) {
  if (never_exceeds(a, b)) return a;
  return never_exceeds(b, a) ? b : extreme(Atom::Kind::kMin, a, b);
}

Size max(const Size& a, const Size& b) {
  if (never_exceeds(b, a)) return a;
  return never_exceeds(a, b) ? b : extreme(Atom::Kind::kMax, a, b);
}

Size make_atom(Atom atom) {
  atom.hash.add(static_cast<uint64_t>(atom.kind)).add(atom.id).add(atom.a.hash()).add(atom.b.hash());
  atom.dependence = atom.a.dependence();
  atom.dependence |= atom.b.dependence();
  if (atom.kind == Atom::Kind::kAxis) atom.dependence.axes |= uint64_t{1} << static_cast<unsigned>(atom.id);
  if (atom.kind == Atom::Kind::kOpaque) {
    atom.hash.add(atom.value.hash());
    atom.dependence = atom.value.dependence();
  }
  atom.interval = interval_of(atom);
  return to_size(std::make_shared<const Atom>(std::move(atom)));
}

Size to_size(const AtomPtr& atom) { return to_size(Term{1, {atom}}); }
Size to_size(const Term& term) { return {0, {term}}; }

const Atom* sole_atom(const Size& size) {
  if (size.terms().size() != 1) return nullptr;
  const Term& term = size.terms().front();
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors.front().get() : nullptr;
}

Separation separate(const Size& size) {
  std::vector<Term> uniform;
  std::vector<std::pair<std::vector<Term>, Term>> groups;
  for (const Term& term : size.terms()) {
    Term factor{term.coefficient, {}};
    Term rest{1, {}};
    for (const AtomPtr& atom : term.factors) (atom->dependence.uniform() ? factor : rest).factors.push_back(atom);
    if (rest.factors.empty()) {
      uniform.push_back(term);
      continue;
    }
    auto group = std::ranges::find_if(
        groups, [&](const auto& known) { return !precedes(known.second, rest) && !precedes(rest, known.second); });
    if (group == groups.end()) group = groups.insert(group, {{}, std::move(rest)});
    group->first.push_back(std::move(factor));
  }
  Separation parts{{size.offset(), std::move(uniform)}, {}};
  for (auto& [factors, rest] : groups) parts.varying.emplace_back(Size(0, std::move(factors)), std::move(rest));
  return parts;
}

std::optional<Size> stride_of(const Size& size, size_t axis) {
  Size stride;
  for (const auto& [factor, rest] : separate(size).varying) {
    if (!to_size(rest).dependence().on_axis(axis)) continue;
    if (rest.factors.size() != 1 || rest.factors.front()->kind != Atom::Kind::kAxis) return std::nullopt;
    stride += factor;
  }
  return stride;
}

}  // namespace ortvk::ir
