// Weights of a few bits, which models store as bytes.
#pragma once

#include <cstdint>
#include <span>

#include "ops/value.h"

namespace ortvk::ops {

/// Code number `index.back()` of a row of bytes, which fill from their low bits.
Expr code_at(const Value& bytes, const Index& index, int64_t bits);

/// The same for any tensor that holds a matrix of `shape` bytes. A weight is read as one of narrow elements instead,
/// in which the kernels can see whole vectors of codes.
Element codes_of(const Value& bytes, const Shape& shape, int64_t bits);

/// The float32 level that a code stands for. There is a power of two of them, and no code is beyond.
Expr level_of(const Expr& code, std::span<const float> levels);

}  // namespace ortvk::ops
