#include "ops/value.h"

#include <algorithm>
#include <utility>

#include "ir/error.h"
#include "ir/graph.h"

namespace ortvk::ops {
namespace {

Value add_node(const Result& result, ir::Primitive op, const Expr& element) {
  // A plain number takes the result's type. Anything else must have it already.
  const DType computed = arithmetic_type(result.type);
  if (!element->literal && element.type() != computed) {
    fail("internal error: a tensor of ", result.type, " is given elements of ", element.type());
  }
  const int origin = static_cast<int>(result.graph.origins.size()) - 1;
  return {result.graph,
          result.graph.add({result.type, result.shape, std::move(op), cast(element, computed), origin, {origin}})};
}

Expr finished(const Index& index, DType type, const Finish& finish) {
  return finish ? finish(index, ir::local(0, type)) : ir::local(0, type);
}

}  // namespace

DType Value::type() const { return (*graph_)[id_].type; }
const Shape& Value::shape() const { return (*graph_)[id_].shape; }
const Size& Value::extent(int64_t axis) const { return shape()[normalize_axis(axis, rank())]; }

Expr Value::at(Index index) const {
  if (index.size() != rank()) fail("a tensor of shape ", shape(), " is used as if it had ", index.size(), " axes");
  const ir::Node& node = (*graph_)[id_];
  if (node.is<ir::Map>() && node.result.op() == ir::Op::kConstant) return node.result;
  for (size_t axis = 0; axis < rank(); ++axis) {
    if (shape()[axis].is(1)) index[axis] = 0;
  }
  return graph_->load(id_, std::move(index));
}

Expr Value::broadcast_at(const Index& index, const Shape& shape) const {
  const auto refuse = [&] { fail("the shape ", this->shape(), " does not broadcast to ", shape); };
  if (rank() > shape.size()) refuse();
  Index own(rank());
  for (size_t axis = 0; axis < rank(); ++axis) {
    const Size& extent = this->shape()[axis];
    const size_t target = shape.size() - rank() + axis;
    if (extent.is(1)) continue;
    if (extent == shape[target]) {
      own[axis] = index[target];
    } else if (extent != 1) {
      refuse();
    }
  }
  return at(std::move(own));
}

Expr Value::only() const {
  if (count() != 1) fail("a single value is needed, not a tensor of shape ", shape());
  return at(Index(rank()));
}

size_t normalize_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) fail("axis ", axis, " is out of range for ", rank, " axes");
  return static_cast<size_t>(axis < 0 ? axis + count : axis);
}

void expect_shape(const Value& x, const Shape& shape, const char* what) {
  if (x.shape() != shape) fail(what, " has the shape ", x.shape(), " but must have ", shape);
}

void expect_rank(const Value& x, size_t least, size_t most, const char* what) {
  if (x.rank() < least) fail(what, " has the shape ", x.shape(), " but needs at least ", least, " axes");
  if (x.rank() > most) fail(what, " has the shape ", x.shape(), " but may have at most ", most, " axes");
}

Value map(const Result& result, const Element& element) {
  return add_node(result, ir::Map{}, element(ir::axes_over(result.shape)));
}

Value reduce(const Result& result, Reduction reduction, const Shape& extents, const Term& term, const Finish& finish) {
  const Index outer = ir::axes_over(result.shape);
  const Expr each = term(outer, ir::axes_over(extents, outer.size()));
  const Expr element = finished(outer, each.type(), finish);
  if (ir::product(extents).is(1)) return add_node(result, ir::Map{}, replace(element, ir::local(0, each.type()), each));
  return add_node(result, ir::Reduce{reduction, extents, each}, element);
}

Value product(const Result& result, const Shape& extents, const Term& a, const Term& b, const Finish& finish) {
  const Index outer = ir::axes_over(result.shape);
  const Index inner = ir::axes_over(extents, outer.size());
  ir::Product product{extents, a(outer, inner), b(outer, inner), result.type == DType::kF16};
  if (result.type == DType::kBF16) product.significand = 8;
  if (product.a.type() != product.b.type())
    fail("the operands' types differ: ", product.a.type(), " and ", product.b.type());
  return add_node(result, product, finished(outer, product.a.type(), finish));
}

Value table(const Result& result, std::span<const Expr> elements) {
  return map(result, [&](const Index& index) {
    const Size position = ir::flatten(index, result.shape);
    Expr element = cast(elements.empty() ? Expr(0) : elements.back(), arithmetic_type(result.type));
    for (size_t i = std::max<size_t>(elements.size(), 1) - 1; i-- > 0;)
      element = select(equals(position, i), elements[i], element);
    return element;
  });
}

}  // namespace ortvk::ops
