// Operators that make a tensor from sizes and a few scalars.
#include <algorithm>

#include "ir/trace.h"
#include "ops/operator.h"

namespace ortvk::ops {
namespace {

Lowering ShapeOf(Attributes& attributes) {
  return [start = attributes.get("start", 0), end = attributes.get("end", INT64_MAX)](Call& call) {
    const Value x = call.input(0);
    const auto rank = static_cast<int64_t>(x.rank());
    const auto clamped = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
    std::vector<Expr> extents;
    for (int64_t axis = clamped(start); axis < clamped(end); ++axis) extents.push_back(value_of(x.extent(axis)));
    return table({call.graph(), DType::kI64, {extents.size()}}, extents);
  };
}

Lowering SizeOf(Attributes& /*attributes*/) {
  return [](Call& call) {
    return map({call.graph(), DType::kI64, {}}, [&](const Index&) { return value_of(call.input(0).count()); });
  };
}

Lowering ConstantOfShape(Attributes& attributes) {
  const DType type = attributes.output_type();
  const auto value = attributes.find<TensorAttribute>("value");
  if (value && value->bytes.empty()) decline("the attribute 'value' is empty");
  const Expr element = value ? ir::constant(type, read_element(value->bytes, type, 0)) : cast(0, type);
  return [=](Call& call) {
    return map({call.graph(), type, call.sizes(call.input(0))}, [&](const Index&) { return element; });
  };
}

Lowering Range(Attributes& attributes) {
  attributes.ignore("stash_type");  // 16-bit floats are always computed in float32.
  return [](Call& call) {
    const DType type = call.input(0).type();
    const auto scalar = [&](size_t i) {
      if (call.input(i).count() != 1) fail("each input must be a single value");
      return cast(call.host_elements(call.input(i)).front(), is_float(type) ? DType::kF64 : DType::kI64);
    };
    const Expr start = scalar(0);
    const Expr distance = scalar(1) - start;
    const Expr delta = scalar(2);
    if (decide(equal(delta, 0))) fail("'delta' is 0");
    if (is_float(type) && !decide(distance / delta <= ir::kMaxElements)) fail("the range is too long or not a number");
    const Size sign = decide(delta > 0) ? 1 : -1;
    const Size count = is_float(type) ? to_size(cast(ceil(distance / delta), DType::kI64))
                                      : ceil_div(to_size(distance) * sign, to_size(delta) * sign);
    // The elements come from the inputs on the device, so that another start alone needs no new plan.
    return map({call.graph(), type, {count < 0 ? 0 : count}}, [&](const Index& index) {
      return call.input(0).only() + cast(value_of(index[0]), arithmetic_type(type)) * call.input(2).only();
    });
  };
}

Lowering EyeLike(Attributes& attributes) {
  attributes.ignore("dtype");  // The output's type says the same.
  const int64_t diagonal = std::clamp(attributes.get("k", 0), -ir::kMaxElements, ir::kMaxElements);
  return [diagonal, type = attributes.output_type()](Call& call) {
    expect_rank(call.input(0), 2, 2, "the input");
    return map({call.graph(), type, call.input(0).shape()}, [&](const Index& index) {
      return cast(equal(value_of(index[1] - index[0]), diagonal), arithmetic_type(type));
    });
  };
}

Lowering OneHot(Attributes& attributes) {
  return [named_axis = attributes.get("axis", -1), counts_from_end = attributes.version() >= 11](Call& call) {
    const Value indices = call.input(0);
    const Size depth = call.size(call.input(1));
    const Value values = call.input(2);
    if (depth < 1) fail("'depth' must be positive");
    expect_shape(values, {2}, "'values'");
    const size_t axis = normalize_axis(named_axis, indices.rank() + 1);
    Shape shape = indices.shape();
    shape.insert(shape.begin() + static_cast<std::ptrdiff_t>(axis), depth);
    return map(like(values, shape), [&](const Index& index) {
      const Expr given = indices.at(ir::joined(part(index, 0, axis), part(index, axis + 1)));
      Expr hot = cast(given, DType::kI64);
      if (counts_from_end) hot = select((given < 0) & (hot < 0), hot + value_of(depth), hot);
      return select(equal(hot, value_of(index[axis])), values.at({1}), values.at({0}));
    });
  };
}

}  // namespace

std::vector<Operator> generators_operators() {
  return {
      {"ConstantOfShape", Since(9), 1, kIntegers, ConstantOfShape},
      {"EyeLike", Since(9), 1, kAnyType, EyeLike},
      {"OneHot", Since(9), 3, kNumbers, OneHot},
      {"Range", Since(11), 3, kNumbers, Range},
      {"Shape", Since(1), 1, kAnyStored, ShapeOf},
      {"Size", Since(1), 1, kAnyStored, SizeOf},
  };
}

}  // namespace ortvk::ops
