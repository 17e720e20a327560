// Operators that change the shape of a tensor or the order of its axes.
#include <algorithm>
#include <numeric>

#include "ops/operator.h"

namespace ortvk::ops {
namespace {

/// Marks the axes, each of which may be named once.
std::vector<bool> marked(const Ints& axes, size_t rank) {
  std::vector<bool> marks(rank);
  for (const int64_t axis : axes) {
    if (marks[normalize_axis(axis, rank)]) fail("axis ", axis, " is named twice");
    marks[normalize_axis(axis, rank)] = true;
  }
  return marks;
}

Lowering Identity(Attributes& /*attributes*/) {
  return [](Call& call) { return call.input(0); };
}

Lowering Reshape(Attributes& attributes) {
  return [allow_zero = attributes.flag("allowzero")](Call& call) {
    const Value x = call.input(0);
    const Shape asked = call.sizes(call.input(1));
    const auto refuse = [&] { fail("the shape ", x.shape(), " cannot be changed to ", asked); };
    Shape shape = asked;
    std::optional<size_t> inferred;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const bool repeats_input = axis < x.rank() && same(shape[axis], x.shape()[axis]);
      if (shape[axis] == -1 && !inferred) {
        inferred = axis;
        shape[axis] = 1;
      } else if (shape[axis] < 0) {
        refuse();
      } else if (!allow_zero && !repeats_input && shape[axis] == 0) {
        if (axis >= x.rank()) refuse();
        shape[axis] = x.shape()[axis];
      }
    }
    if (inferred) {
      if (ir::product(shape) == 0) refuse();
      shape[*inferred] = x.count() / ir::product(shape);
    }
    if (ir::product(shape) != x.count()) refuse();
    return reshape(x, shape);
  };
}

Lowering Flatten(Attributes& attributes) {
  return [axis = attributes.get("axis", 1)](Call& call) {
    const Value x = call.input(0);
    const size_t split = axis == static_cast<int64_t>(x.rank()) ? x.rank() : normalize_axis(axis, x.rank());
    return reshape(x, {ir::product(part(x.shape(), 0, split)), ir::product(part(x.shape(), split))});
  };
}

Lowering Squeeze(Attributes& attributes) {
  return [listed = attributes.find<Ints>("axes")](Call& call) {
    const Value x = call.input(0);
    const Ints axes = call.integers(1, listed).value_or(Ints());
    std::vector<bool> dropped(x.rank());
    for (const int64_t axis : axes) dropped[normalize_axis(axis, x.rank())] = true;
    std::vector<size_t> kept;
    for (size_t axis = 0; axis < x.rank(); ++axis) {
      if (dropped[axis] && x.shape()[axis] != 1) fail("axis ", axis, " cannot be removed, as its extent is not 1");
      if (axes.empty() ? x.shape()[axis] != 1 : !dropped[axis]) kept.push_back(axis);
    }
    return map(like(x, ir::permuted(x.shape(), kept)), [&](const Index& index) {
      Index source(x.rank());
      for (size_t i = 0; i < kept.size(); ++i) source[kept[i]] = index[i];
      return x.at(source);
    });
  };
}

Lowering Unsqueeze(Attributes& attributes) {
  return [listed = attributes.find<Ints>("axes")](Call& call) {
    const Value x = call.input(0);
    const Ints axes = call.integers(1, listed).value_or(Ints());
    Shape shape;
    size_t next = 0;
    for (const bool added : marked(axes, x.rank() + axes.size())) shape.push_back(added ? 1 : x.shape()[next++]);
    return reshape(x, shape);
  };
}

Lowering Transpose(Attributes& attributes) {
  return [perm = attributes.ints("perm")](Call& call) {
    const Value x = call.input(0);
    std::vector<size_t> order(x.rank());
    std::iota(order.rbegin(), order.rend(), 0);
    if (!perm.empty()) {
      if (marked(perm, x.rank()).size() != perm.size()) fail("'perm' must name each of the ", x.rank(), " axes");
      std::transform(perm.begin(), perm.end(), order.begin(),
                     [&](int64_t axis) { return normalize_axis(axis, x.rank()); });
    }
    return transpose(x, order);
  };
}

Lowering Expand(Attributes& /*attributes*/) {
  return [](Call& call) {
    const Value x = call.input(0);
    const Shape shape = broadcast_shapes(x.shape(), call.sizes(call.input(1)));
    return map(like(x, shape), [&](const Index& index) { return x.broadcast_at(index, shape); });
  };
}

}  // namespace

std::vector<Operator> layout_operators() {
  return {
      {"Expand", Since(8), 2, kAnyType, Expand},       {"Flatten", Since(1), 1, kAnyType, Flatten},
      {"Identity", Since(1), 1, kAnyType, Identity},   {"Reshape", Since(5), 2, kAnyType, Reshape},
      {"Squeeze", Since(1), 2, kAnyType, Squeeze},     {"Transpose", Since(1), 1, kAnyType, Transpose},
      {"Unsqueeze", Since(1), 2, kAnyType, Unsqueeze},
  };
}

}  // namespace ortvk::ops
