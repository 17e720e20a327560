// The discrete Fourier transform, and the cosines that it is built on.
#pragma once

#include "ops/value.h"

namespace ortvk::ops {

/// The cosine of `numerator / denominator` turns, less `quarters` quarter turns: 1 gives the sine. Both are int64, and
/// neither is negative. The angle is reduced in integers, so the result has the full accuracy of `type`.
Expr cosine_of_turns(const Expr& numerator, const Expr& denominator, const Expr& quarters, DType type);

struct Spectrum {
  Size bins;       ///< How many of the first frequencies are wanted.
  Size parts = 2;  ///< 1 for the real part alone.
  bool inverse = false;
};

/// Transforms `x`, which is [..., length, 1 or 2] for real or complex numbers, to [..., bins, parts].
Value fourier_transform(const Value& x, const Spectrum& spectrum);

}  // namespace ortvk::ops
