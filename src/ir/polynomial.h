// The inside of a Size, for code that takes sizes apart.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "ir/expr.h"
#include "ir/size.h"

namespace ortvk::ir {

/// A factor that polynomial arithmetic cannot open.
struct Atom {
  enum class Kind : uint8_t { kSymbol, kAxis, kQuotient, kRemainder, kMin, kMax, kOpaque };

  Kind kind = Kind::kSymbol;
  int id = 0;  ///< Of a symbol or an axis.
  Size a;      ///< The first operand, or an axis's extent.
  Size b;
  Expr value;  ///< The integer expression that an opaque atom stands for.
  Interval interval;
  Hash hash;
  Dependence dependence;
};
using AtomPtr = std::shared_ptr<const Atom>;

/// The order of a term's factors.
inline bool by_hash(const AtomPtr& a, const AtomPtr& b) { return a->hash < b->hash; }

struct Term {
  int64_t coefficient = 0;
  std::vector<AtomPtr> factors;  ///< Sorted by hash; a power repeats its atom.
};

struct Polynomial {
  std::vector<Term> terms;
  Hash hash;
  Dependence dependence;
  Interval interval;  ///< Without the constant term.
};

/// Completes the atom's hash, dependence and interval. Simplifies nothing.
Size make_atom(Atom atom);
Size to_size(const AtomPtr& atom);
Size to_size(const Term& term);
/// The atom that `size` consists of, apart from its constant term; else null.
const Atom* sole_atom(const Size& size);

struct Division {
  Size quotient;
  Size remainder;
};
/// Long division: `dividend = quotient * divisor + remainder`, with as much in the quotient as divides evenly.
Division divide(const Size& dividend, const Size& divisor);

/// A size with the same sign as `size`, scaled down by the coarsest step that keeps `size >= 0` the same condition.
Size coarsen(const Size& size);

/// Undoes the splitting of an index: `a / d * d + a % d` becomes `a`.
Size recombine(Size size);

/// The factor of `axis` in `size`, if `size` is linear in it and the factor is uniform.
std::optional<Size> stride_of(const Size& size, size_t axis);

/// The part of `size` that is the same for a whole dispatch, and its other terms grouped as (uniform factor, rest).
struct Separation {
  Size uniform;
  std::vector<std::pair<Size, Term>> varying;
};
Separation separate(const Size& size);

Interval interval_of(const Atom& atom);
Interval interval_of(const std::vector<Term>& terms);
Interval operator+(Interval a, Interval b);

int64_t checked_add(int64_t a, int64_t b);
int64_t checked_multiply(int64_t a, int64_t b);
int64_t floor_divide(int64_t a, int64_t b);

}  // namespace ortvk::ir
