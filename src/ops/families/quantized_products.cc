// Matrix products and convolutions of quantised integers. Their sums are exact, in int32.

#include "ops/math/linear_algebra.h"
#include "ops/math/quantization.h"
#include "ops/operator.h"

namespace ortvk::ops {
namespace {

/// Brings sums to the quantisation of the inputs `first` and `first + 1`. `scale` gives the unit of a sum.
Value requantized(Call& call, const Value& sums, const Element& scale, size_t first, DType type) {
  return map({call.graph(), type, sums.shape()}, [&](const Index& index) {
    const Expr scaled = cast(sums.at(index), DType::kF32) * (scale(index) / call.input(first).only());
    return round_to_integer(scaled, only_or_zero(call.optional_input(first + 1)), type);
  });
}

Lowering MatMulInteger(Attributes& /*attributes*/) {
  return [](Call& call) {
    return integer_matmul(call.input(0), call.optional_input(2), call.input(1), call.optional_input(3));
  };
}

Lowering QLinearMatMul(Attributes& attributes) {
  return [type = attributes.output_type()](Call& call) {
    const Value a = call.input(0);
    const Value b = call.input(3);
    const Value sums = integer_matmul(a, call.optional_input(2), b, call.optional_input(5));
    // The scales broadcast against the product of matrices, which has the axes that a vector operand drops.
    Shape shape = sums.shape();
    if (b.rank() == 1) shape.push_back(1);
    if (a.rank() == 1) shape.insert(shape.end() - 1, 1);
    const auto scale_of = [](const Value& scale, const Value& x, int64_t axis) {
      return scale.rank() == 1 || scale.count() == 1 ? along_axis(scale, x, axis, "a scale") : scale;
    };
    const Element scale = [&](const Index& index) {
      return scale_of(call.input(1), a, -2).broadcast_at(index, shape) *
             scale_of(call.input(4), b, -1).broadcast_at(index, shape);
    };
    return reshape(requantized(call, reshape(sums, shape), scale, 6, type), sums.shape());
  };
}

/// The sums of a convolution whose input has one zero point, and whose weight has one or one for each output.
auto integer_convolution(Attributes& attributes) {
  return [window = WindowAttributes(attributes), groups = attributes.get("group", 1)](
             const Value& x, std::optional<Value> x_zero, const Value& w, std::optional<Value> w_zero,
             const std::optional<Value>& bias) {
    if (x_zero && x_zero->count() != 1)
      fail("the input's zero point has the shape ", x_zero->shape(), ", not one value");
    if (x_zero) x_zero = reshape(*x_zero, {});
    if (w_zero) w_zero = along_axis(*w_zero, w, 0, "the weight's zero point");
    return convolve(centered(x, x_zero), centered(w, w_zero), bias, window, groups);
  };
}

Lowering ConvInteger(Attributes& attributes) {
  return [sums = integer_convolution(attributes)](Call& call) {
    return sums(call.input(0), call.optional_input(2), call.input(1), call.optional_input(3), std::nullopt);
  };
}

Lowering QLinearConv(Attributes& attributes) {
  return [sums_of = integer_convolution(attributes), type = attributes.output_type()](Call& call) {
    const Value sums =
        sums_of(call.input(0), call.optional_input(2), call.input(3), call.optional_input(5), call.optional_input(8));
    const Value weight_scale = along_axis(call.input(4), sums, 1, "the weight's scale");
    const Element scale = [&](const Index& index) {
      return call.input(1).only() * weight_scale.broadcast_at(index, sums.shape());
    };
    return requantized(call, sums, scale, 6, type);
  };
}

Lowering QGemm(Attributes& attributes) {
  const DType type = attributes.output_type();
  if (is_integer(type) != attributes.has_input(7)) decline("an output of ", type, " does not suit 'y_scale'");
  return [type, alpha = attributes.get("alpha", 1.0F), flip_a = attributes.flag("transA"),
          flip_b = attributes.flag("transB")](Call& call) {
    const auto operand = [&](size_t i, bool flipped) {
      expect_rank(call.input(i), 2, 2, "each matrix");
      return flipped ? transpose(call.input(i), {1, 0}) : call.input(i);
    };
    const Value products =
        integer_matmul(operand(0, flip_a), call.optional_input(2), operand(3, flip_b), call.optional_input(5));
    const Shape& shape = products.shape();
    const auto c = call.optional_input(6);
    const Value sums = map(like(products), [&](const Index& index) {
      return c ? products.at(index) + c->broadcast_at(index, shape) : products.at(index);
    });
    const Value b_scale = along_axis(call.input(4), sums, 1, "the second scale");
    const Element scale = [&](const Index& index) {
      return alpha * call.input(1).only() * b_scale.broadcast_at(index, shape);
    };
    if (is_integer(type)) return requantized(call, sums, scale, 7, type);
    return map({call.graph(), type, shape},
               [&](const Index& index) { return cast(sums.at(index), DType::kF32) * scale(index); });
  };
}

Lowering MatMulIntegerToFloat(Attributes& attributes) {
  return [type = attributes.output_type()](Call& call) {
    return scaled_matmul({call.input(0), call.input(2), call.optional_input(4)},
                         {call.input(1), call.input(3), call.optional_input(5)}, call.optional_input(6), type);
  };
}

Lowering DynamicQuantizeMatMul(Attributes& /*attributes*/) {
  return [](Call& call) {
    return scaled_matmul(quantize_dynamically(call.input(0)), {call.input(1), call.input(2), call.optional_input(3)},
                         call.optional_input(4), DType::kF32);
  };
}

}  // namespace

std::vector<Operator> quantized_products_operators() {
  constexpr ir::Role kRole = ir::Role::kOther;
  return {
      {"ConvInteger", Since(10), 4, kBytes, ConvInteger},
      {"DynamicQuantizeMatMul", Since(1), 5, {DType::kF32}, DynamicQuantizeMatMul, kRole, kMicrosoft},
      {"MatMulInteger", Since(10), 4, kBytes, MatMulInteger},
      {"MatMulIntegerToFloat", Since(1), 7, kBytes, MatMulIntegerToFloat, kRole, kMicrosoft},
      {"QGemm", Since(1), 9, kBytes, QGemm, kRole, kMicrosoft},
      {"QLinearConv", Since(10), 9, kBytes, QLinearConv},
      {"QLinearMatMul", Since(10), 8, kBytes, QLinearMatMul},
  };
}

}  // namespace ortvk::ops
