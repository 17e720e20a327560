// Rearrangements of a tensor, and elementwise maps. The passes fold them into their neighbours, so use them freely.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "ops/value.h"

namespace ortvk::ops {

Shape broadcast_shapes(const Shape& a, const Shape& b);

/// `shape` must hold as many elements as `x`.
Value reshape(const Value& x, const Shape& shape);
/// Axis i of the result is axis `order[i]` of `x`.
Value transpose(const Value& x, const std::vector<size_t>& order);
Value move_axis(const Value& x, size_t from, size_t to);
/// The elements `start` to `start + length` of one axis, which must exist.
Value narrow(const Value& x, size_t axis, const Size& start, const Size& length);
Value concat(std::span<const Value> parts, size_t axis);
Value cast(const Value& x, DType type);

/// Applies `function` to the operands' elements, broadcast against each other.
Value elementwise(DType type, std::span<const Value> operands,
                  const std::function<Expr(std::span<const Expr>)>& function);

/// `index` or `shape` with one entry changed.
Shape with(Shape sizes, size_t axis, const Size& size);
/// The entries `first` to `last`, or to the end.
Shape part(const Shape& sizes, size_t first, size_t last = SIZE_MAX);

}  // namespace ortvk::ops
