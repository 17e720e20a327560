// Reading a tensor between its elements, for the operators that resample.
#pragma once

#include "ops/value.h"

namespace ortvk::ops {

/// The type in which elements stored as `type` are weighted: float64 for itself, else float32.
DType real_type(DType type);
Expr real_of(const Size& size, DType type);
/// A weighted sum as an element of `type`. Integers saturate, and round toward zero.
Expr from_real(const Expr& x, DType type);

/// A coordinate, split at the element before it. One that is huge or NaN lands far outside any tensor.
struct Position {
  explicit Position(const Expr& coordinate);

  Size whole;
  Expr fraction;
};

Size clamped(const Size& coordinate, const Size& extent);
/// An element of [N, C, ...], or zero outside its spatial axes.
Expr element_or_zero(const Value& x, Index index);

/// Weighs the elements within `radius` of a position.
struct Filter {
  static Filter linear() { return {1, 0}; }
  /// Keys' cubic convolution, whose slope at a distance of 1 is `slope`.
  static Filter cubic(float slope) { return {2, slope}; }

  [[nodiscard]] int64_t taps() const { return 2 * radius; }
  /// The coordinate and the weight of one of those taps.
  [[nodiscard]] Size source(const Position& position, const Size& tap) const;
  [[nodiscard]] Expr weight(const Position& position, const Size& tap) const;
  /// The weight at any distance.
  [[nodiscard]] Expr at(const Expr& distance) const;

  int64_t radius;
  float slope;
};

/// A sum like `reduce`'s. A few taps are written out, so that they share their arithmetic and fuse as a map does.
Value sum_taps(const Result& result, const Shape& taps, const Term& term, const Finish& finish = {});

}  // namespace ortvk::ops
