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
      expect_shape(reshape(call.input(i), {call.input(i).count()}), {1}, "each input");
      return cast(call.host_elements(call.input(i)).front(), is_float(type) ? DType::kF64 : DType::kI64);
    };
    const Expr start = scalar(0);
    const Expr distance = scalar(1) - start;
    const Expr delta = scalar(2);
    if (decide(equal(delta, 0))) fail("'delta' is 0");
    const Size sign = decide(delta > 0) ? 1 : -1;
    const Size count = is_float(type) ? to_size(cast(ceil(distance / delta), DType::kI64))
                                      : ceil_div(to_size(distance) * sign, to_size(delta) * sign);
    // The elements come from the inputs on the device, so that another start alone needs no new plan.
    return map({call.graph(), type, {count < 0 ? 0 : count}}, [&](const Index& index) {
      return call.input(0).only() + cast(value_of(index[0]), arithmetic_type(type)) * call.input(2).only();
    });
  };
}

}  // namespace

std::vector<Operator> generators_operators() {
  return {
      {"ConstantOfShape", Since(9), 1, kIntegers, ConstantOfShape},
      {"Range", Since(11), 3, kNumbers, Range},
      {"Shape", Since(1), 1, kAnyType, ShapeOf},
      {"Size", Since(1), 1, kAnyType, SizeOf},
  };
}

}  // namespace ortvk::ops
