// The order in which a shader spells the parts of an index, such that equal work gives equal text.
//
// A size keeps its terms in the order of their hashes, which cover the numbers of values and symbols and the extents of
// axes. None of those appears in a shader, and they differ between the equal layers of a model.
#pragma once

#include <compare>
#include <cstdint>
#include <utility>

#include "ir/polynomial.h"

namespace ortvk::kernels {

class TermOrder {
 public:
  /// `ir::separate`, with the varying terms and their factors in order.
  ir::Separation separate(const ir::Size& size);
  /// The two operands of an atom, in order if they commute.
  std::pair<ir::Size, ir::Size> operands(const ir::Atom& atom);

 private:
  struct Key {
    ir::Hash form;  ///< Of what the text shows.
    /// The sum of the loaded values' numbers. It orders parts of one form, as layers number their values alike.
    uint64_t values = 0;

    Key& add(const Key& part);
    auto operator<=>(const Key&) const = default;
  };

  Key key_of(const ir::Expr& expr);
  Key key_of(const ir::Size& size);
  Key key_of(const ir::Atom& atom);
  Key key_of(const std::pair<ir::Size, ir::Term>& term);

  ir::HashMap<Key> known_;
};

}  // namespace ortvk::kernels
