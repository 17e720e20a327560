// A tensor while operators are being lowered, and the primitives that make new ones.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "ir/expr.h"
#include "ir/primitives.h"
#include "ir/rewrite.h"
#include "ir/shape.h"

namespace ortvk::ir {
class Graph;
}

namespace ortvk::ops {

using ir::DType;
using ir::Expr;
using ir::Index;
using ir::Reduction;
using ir::Shape;
using ir::Size;

class Value {
 public:
  Value(ir::Graph& graph, ir::ValueId id) : graph_(&graph), id_(id) {}

  [[nodiscard]] ir::Graph& graph() const { return *graph_; }
  [[nodiscard]] ir::ValueId id() const { return id_; }
  [[nodiscard]] DType type() const;
  [[nodiscard]] const Shape& shape() const;
  [[nodiscard]] size_t rank() const { return shape().size(); }
  /// A negative axis counts from the end. One out of range is an error for the user.
  [[nodiscard]] const Size& extent(int64_t axis) const;
  [[nodiscard]] Size count() const { return ir::product(shape()); }

  /// An element. The coordinate on an axis of fixed extent 1 is ignored; the others must be in range, unless
  /// `when` or `branch` keeps the result from being read.
  [[nodiscard]] Expr at(Index index) const;
  /// The element that broadcasting to `shape` puts at `index`.
  [[nodiscard]] Expr broadcast_at(const Index& index, const Shape& shape) const;
  /// The element of a tensor that must have exactly one.
  [[nodiscard]] Expr only() const;

 private:
  ir::Graph* graph_;
  ir::ValueId id_;
};

/// Checks an axis against a rank, and counts a negative one from the end.
size_t normalize_axis(int64_t axis, size_t rank);

/// Fails, naming `what`, unless `x` has the shape.
void expect_shape(const Value& x, const Shape& shape, const char* what);
void expect_rank(const Value& x, size_t least, size_t most, const char* what);

/// The tensor's element at an index.
using Element = std::function<Expr(const Index&)>;
/// A term, at an index of the result and an index of the summed axes.
using Term = std::function<Expr(const Index&, const Index&)>;
/// The element at an index, given its total.
using Finish = std::function<Expr(const Index&, const Expr&)>;

/// What a node yields. `type` is how it is stored: a 16-bit float is computed as float32, and may never be rounded.
struct Result {
  ir::Graph& graph;
  DType type;
  Shape shape;
};
/// A result of `x`'s type.
inline Result like(const Value& x, Shape shape) { return {x.graph(), x.type(), std::move(shape)}; }
inline Result like(const Value& x) { return like(x, x.shape()); }

Value map(const Result& result, const Element& element);
/// The terms' type is the totals', and need not be the result's if there is a `finish`.
Value reduce(const Result& result, Reduction reduction, const Shape& extents, const Term& term,
             const Finish& finish = {});
/// Sums `a * b`. It is fastest if `a` lies along the last summed axis and `b` alone depends on the last result axis.
/// A float16 result lets the operands be rounded to float16.
Value product(const Result& result, const Shape& extents, const Term& a, const Term& b, const Finish& finish = {});

/// A tensor of one axis, or with `shape`, that holds a few given elements.
Value table(const Result& result, std::span<const Expr> elements);

}  // namespace ortvk::ops
