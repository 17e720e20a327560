// Reductions over chosen axes, and the norms that are built on them.
#pragma once

#include <vector>

#include "ops/value.h"

namespace ortvk::ops {

/// For each axis, whether it is reduced.
using Axes = std::vector<bool>;

/// A result of `x`'s shape, stored in the type in which `x` is computed.
Result widened(const Value& x);

Axes axis_range(size_t rank, size_t first, size_t last);

/// Reduces the elements of `whole`, a tensor that is never stored. The axes stay, with extent 1.
Value reduce_axes(const Result& whole, const Axes& axes, Reduction reduction, const Element& element,
                  const Finish& finish = {});
Value reduce_axes(const Value& x, const Axes& axes, Reduction reduction);
Value mean_of(const Result& whole, const Axes& axes, const Element& element);

/// Removes axes of extent 1.
Value without_axes(const Value& x, const Axes& axes);

/// In the form that the attention pass recognises.
Value softmax(const Value& x, const Axes& axes);
Value log_softmax(const Value& x, const Axes& axes);

/// Each row along the last axis over its root mean square, times a weight of that length.
Value rms_normalized(const Value& x, const Value& weight, float epsilon);

/// The mean and the spread of `x` over some axes, in at least float32.
struct Moments {
  Moments(const Value& input, const Axes& axes, float epsilon);

  /// The element of `x`, brought to mean 0 and variance 1.
  [[nodiscard]] Expr standardized(const Index& index) const;

  Value x;
  Value mean;
  Value variance;
  Value inverse_deviation;
};

}  // namespace ortvk::ops
