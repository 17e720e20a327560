// Finds where along an axis the greatest or the least element lies.
#pragma once

#include "ops/value.h"

namespace ortvk::ops {

/// An int64 tensor in which `axis` has extent 1. Of equal elements it names the first, or the `last`. NaN is more
/// extreme than any number, in both directions.
Value position_of_extreme(const Value& x, size_t axis, Reduction extreme, bool last);

}  // namespace ortvk::ops
