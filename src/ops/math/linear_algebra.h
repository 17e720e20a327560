// Matrix products and convolutions, for the operators that are built on them.
#pragma once

#include <optional>

#include "ops/math/window.h"
#include "ops/value.h"

namespace ortvk::ops {

/// As NumPy's: leading axes broadcast, and an operand may be a vector.
Value matmul(const Value& a, const Value& b);

/// Fails unless the operands suit `convolve`.
void check_filters(const Value& x, const Value& weights, const std::optional<Value>& bias, int64_t groups);

/// `x` is [N, C, ...] and `weights` is [outputs, C / groups, ...].
Value convolve(const Value& x, const Value& weights, const std::optional<Value>& bias, const WindowAttributes& geometry,
               int64_t groups);

}  // namespace ortvk::ops
