#include "ops/views.h"

#include <algorithm>
#include <numeric>

#include "ir/error.h"

namespace ortvk::ops {
namespace {

/// Each element of a concatenation tests every part, so many parts are joined in rounds.
constexpr size_t kMostParts = 8;

Value concat_few(std::span<const Value> parts, size_t axis) {
  if (parts.size() == 1) return parts.front();
  std::vector<Size> starts{0};
  for (const Value& x : parts) starts.push_back(starts.back() + x.shape()[axis]);
  return map(like(parts.front(), with(parts.front().shape(), axis, starts.back())), [&](const Index& index) {
    Expr element;
    for (size_t i = parts.size(); i-- > 0;) {
      const Size own = index[axis] - starts[i];
      const Expr inside = within(own, parts[i].shape()[axis]);
      const Expr value = only_if(inside, parts[i].at(with(index, axis, own)));
      element = element.defined() ? select(inside, value, element) : value;
    }
    return element;
  });
}

}  // namespace

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape shape = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    Size& extent = shape[shape.size() - shorter.size() + i];
    const Size& other = shorter[i];
    if (other.is(1)) continue;
    if (extent.is(1)) {
      extent = other;
    } else if (extent == other) {
      if (other.is_constant()) extent = other;
    } else if (other != 1) {
      if (extent != 1) fail("the shapes ", a, " and ", b, " do not broadcast");
      extent = other;
    }
  }
  return shape;
}

Value reshape(const Value& x, const Shape& shape) {
  if (ir::same(x.shape(), shape)) return x;
  return map(like(x, shape), [&](const Index& index) { return x.at(ir::reindex(index, shape, x.shape())); });
}

Value transpose(const Value& x, const std::vector<size_t>& order) {
  if (std::is_sorted(order.begin(), order.end())) return x;
  return map(like(x, ir::permuted(x.shape(), order)),
             [&](const Index& index) { return x.at(ir::unpermuted(index, order)); });
}

Value move_axis(const Value& x, size_t from, size_t to) {
  std::vector<size_t> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + static_cast<std::ptrdiff_t>(from));
  order.insert(order.begin() + static_cast<std::ptrdiff_t>(to), from);
  return transpose(x, order);
}

Value narrow(const Value& x, size_t axis, const Size& start, const Size& length) {
  return map(like(x, with(x.shape(), axis, length)),
             [&](const Index& index) { return x.at(with(index, axis, index[axis] + start)); });
}

Value concat(std::span<const Value> parts, size_t axis) {
  std::vector<Value> round;
  for (const Value& x : parts) {
    const Shape& first = parts.front().shape();
    if (x.rank() != first.size() || with(x.shape(), axis, 0) != with(first, axis, 0)) {
      fail("the shapes ", first, " and ", x.shape(), " differ in more than axis ", axis);
    }
    if (!x.shape()[axis].is(0)) round.push_back(x);
  }
  if (round.empty()) return parts.front();
  while (round.size() > 1) {
    std::vector<Value> joined;
    for (size_t i = 0; i < round.size(); i += kMostParts) {
      joined.push_back(concat_few(std::span(round).subspan(i, std::min(kMostParts, round.size() - i)), axis));
    }
    round = std::move(joined);
  }
  return round.front();
}

Value cast(const Value& x, DType type) {
  if (x.type() == type) return x;
  return map({x.graph(), type, x.shape()}, [&](const Index& index) { return cast(x.at(index), type); });
}

Value elementwise(DType type, std::span<const Value> operands,
                  const std::function<Expr(std::span<const Expr>)>& function) {
  Shape shape;
  for (const Value& x : operands) shape = broadcast_shapes(shape, x.shape());
  return map({operands.front().graph(), type, shape}, [&](const Index& index) {
    std::vector<Expr> elements;
    for (const Value& x : operands) elements.push_back(x.broadcast_at(index, shape));
    return function(elements);
  });
}

Shape with(Shape sizes, size_t axis, const Size& size) {
  sizes.at(axis) = size;
  return sizes;
}

Shape part(const Shape& sizes, size_t first, size_t last) {
  return {sizes.begin() + static_cast<std::ptrdiff_t>(first),
          sizes.begin() + static_cast<std::ptrdiff_t>(std::min(last, sizes.size()))};
}

}  // namespace ortvk::ops
