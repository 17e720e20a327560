#include "ops/operator.h"

#include "ir/trace.h"

namespace ortvk::ops {

Value Call::input(size_t i) {
  const std::optional<Value> value = optional_input(i);
  if (!value) fail("input ", i, " is missing");
  return *value;
}

std::vector<Value> Call::inputs() {
  std::vector<Value> values;
  for (size_t i = 0; i < input_count(); ++i) values.push_back(input(i));
  return values;
}

std::vector<Size> Call::sizes(const Value& x) {
  std::vector<Size> sizes;
  for (const Expr& element : host_elements(x)) sizes.push_back(to_size(cast(element, DType::kI64)));
  return sizes;
}

Size Call::size(const Value& x) {
  if (x.count() != 1) fail("a single value is needed, not a tensor of shape ", x.shape());
  return sizes(x).front();
}

Ints Call::integers(const Value& x) {
  Ints values;
  for (const Size& size : sizes(x)) values.push_back(size.fix());
  return values;
}

std::optional<Ints> Call::integers(size_t i, const std::optional<Ints>& attribute) {
  const std::optional<Value> value = optional_input(i);
  return value ? integers(*value) : attribute;
}

Expr Call::require(const Expr& condition, const std::string& message) {
  if (condition.is(1)) return condition;
  const ir::Origin& origin = graph().origins.back();
  graph().messages.push_back(cat("node '", origin.name, "' (", origin.op, "): ", message));
  return ir::require(condition, static_cast<int>(graph().messages.size()) - 1);
}

Call::Coordinate Call::coordinate(const Expr& index, const Size& extent) {
  const Expr end = cast(value_of(extent), index.type());
  const Expr counted = select(index < 0, index + end, index);
  return {to_size(counted), require((counted >= 0) & (counted < end), "an index is out of range")};
}

Lowering unary(std::function<Expr(const Expr&)> function) {
  return [function = std::move(function)](Call& call) {
    const Value x = call.input(0);
    const bool tests = function(ir::local(0, x.type())).type() == DType::kBool;
    return map({x.graph(), tests ? DType::kBool : x.type(), x.shape()},
               [&](const Index& i) { return function(x.at(i)); });
  };
}

Lowering binary(std::function<Expr(const Expr&, const Expr&)> function) {
  return [function = std::move(function)](Call& call) {
    const std::vector<Value> operands = call.inputs();
    const DType type = operands[0].type();
    const bool tests = function(ir::local(0, type), ir::local(1, operands[1].type())).type() == DType::kBool;
    return elementwise(tests ? DType::kBool : type, operands, [&](auto x) { return function(x[0], x[1]); });
  };
}

}  // namespace ortvk::ops
