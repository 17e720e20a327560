// Elementwise, pooling and joining operators whose inputs and output are quantised, each with one scale and zero point.
#include <functional>

#include "ops/math/quantization.h"
#include "ops/math/statistics.h"
#include "ops/math/window.h"
#include "ops/operator.h"

namespace ortvk::ops {
namespace {

/// A scale input, and the zero point that may follow it.
struct Scaling {
  Scaling(Call& call, size_t scale_input)
      : scale(call.input(scale_input).only()), zero_point(only_or_zero(call.optional_input(scale_input + 1))) {
    if (scale.type() != DType::kF32) fail("input ", scale_input, " is a scale, and must be float32");
  }

  [[nodiscard]] Expr real(const Expr& q) const { return dequantize(q, scale, zero_point); }
  [[nodiscard]] Expr integer(const Expr& x, DType type) const { return quantize(x, scale, zero_point, type); }
  /// Some operators add the zero point before they round, which sends ties elsewhere if it is odd.
  [[nodiscard]] Expr integer_rounded_last(const Expr& x, DType type) const {
    return round_to_integer(x / scale + cast(zero_point, DType::kF32), 0, type);
  }

  Expr scale;
  Expr zero_point;
};

/// Applies `function` to the real values of an input, whose scale and zero point follow it.
Value through(Call& call, size_t input, const Scaling& output, const std::function<Expr(const Expr&)>& function) {
  const Value x = call.input(input);
  const Scaling own(call, input + 1);
  return map(like(x), [&](const Index& index) { return output.integer(function(own.real(x.at(index))), x.type()); });
}

Value rescaled(Call& call, size_t input, const Scaling& output) {
  return through(call, input, output, [](const Expr& x) { return x; });
}

template <ir::Op kOp>
Lowering QLinearBinary(Attributes& /*attributes*/) {
  return [](Call& call) {
    const std::vector<Value> operands{call.input(0), call.input(3)};
    const DType type = operands[0].type();
    return elementwise(type, operands, [&](auto q) {
      const Expr result = binary_op(kOp, Scaling(call, 1).real(q[0]), Scaling(call, 4).real(q[1]));
      return Scaling(call, 6).integer_rounded_last(result, type);
    });
  };
}

Lowering QLinearLeakyRelu(Attributes& attributes) {
  return [alpha = attributes.get("alpha", 0.01F)](Call& call) {
    return through(call, 0, Scaling(call, 3), [&](const Expr& x) { return select(x < 0, alpha * x, x); });
  };
}

Lowering QLinearSigmoid(Attributes& /*attributes*/) {
  return [](Call& call) { return through(call, 0, Scaling(call, 3), [](const Expr& x) { return 1 / (1 + exp(-x)); }); };
}

Lowering QLinearSoftmax(Attributes& attributes) {
  const bool flattens = attributes.required<int64_t>("opset") < 13;
  return [flattens, axis = attributes.get("axis", flattens ? 1 : -1)](Call& call) {
    const Value x = call.input(0);
    const Scaling input(call, 1);
    const Scaling output(call, 3);
    const size_t first = normalize_axis(axis, x.rank());
    const Value real = map({call.graph(), DType::kF32, x.shape()}, [&](const Index& i) { return input.real(x.at(i)); });
    const Value y = softmax(real, axis_range(x.rank(), first, flattens ? x.rank() : first + 1));
    // The CPU provider, which defines this operator, counts a whole number of levels up to a probability of 1.
    const Expr levels = floor(1 / output.scale);
    return map(like(x),
               [&](const Index& i) { return round_to_integer(y.at(i) * levels, output.zero_point, x.type()); });
  };
}

Lowering QLinearWhere(Attributes& /*attributes*/) {
  return [](Call& call) {
    const Scaling output(call, 7);
    const std::vector<Value> operands{call.input(0), rescaled(call, 1, output), rescaled(call, 4, output)};
    return elementwise(operands[1].type(), operands, [](auto x) { return select(x[0], x[1], x[2]); });
  };
}

Lowering QLinearConcat(Attributes& attributes) {
  return [axis = attributes.required<int64_t>("axis"), type = attributes.output_type()](Call& call) {
    if (call.input_count() < 5 || call.input_count() % 3 != 2) fail("each tensor needs a scale and a zero point");
    std::vector<Value> parts;
    for (size_t i = 2; i < call.input_count(); i += 3) {
      if (call.input(i).type() != type) fail("input ", i, " must be of the output's type, ", type);
      parts.push_back(rescaled(call, i, Scaling(call, 0)));
    }
    return concat(parts, normalize_axis(axis, parts.front().rank()));
  };
}

/// Lets `pool`, which works on [N, C, ...], follow the attribute `channels_last`.
Lowering in_either_layout(Attributes& attributes, std::function<Value(Call&, const Value&)> pool) {
  return [pool = std::move(pool), channels_last = attributes.flag("channels_last")](Call& call) {
    const Value x = call.input(0);
    expect_rank(x, 3, SIZE_MAX, "the input");
    const size_t channels = channels_last ? x.rank() - 1 : 1;
    return move_axis(pool(call, move_axis(x, channels, 1)), 1, channels);
  };
}

Value global_average(Call& call, const Value& x) {
  const Scaling input(call, 1);
  const Scaling output(call, 3);
  const Expr count = cast(value_of(ir::product(part(x.shape(), 2))), DType::kF32);
  return reduce_axes(
      like(x), axis_range(x.rank(), 2, x.rank()), Reduction::kSum,
      [&](const Index& index) { return cast(x.at(index), DType::kI32) - cast(input.zero_point, DType::kI32); },
      [&](const Index&, const Expr& sum) {
        const Expr unit = input.scale / (output.scale * count);
        return round_to_integer(cast(sum, DType::kF32) * unit, output.zero_point, x.type());
      });
}

Lowering QLinearGlobalAveragePool(Attributes& attributes) { return in_either_layout(attributes, global_average); }

Lowering QLinearAveragePool(Attributes& attributes) {
  const WindowAttributes geometry(attributes);
  const bool with_pads = attributes.flag("count_include_pad");
  return in_either_layout(attributes, [=](Call& call, const Value& x) {
    const Window window =
        geometry.slide_over(part(x.shape(), 2), Shape(geometry.kernel.begin(), geometry.kernel.end()));
    const auto term = [&](const Index& index, const Index& tap) {
      const Index source = window.source(part(index, 2), tap);
      return when(window.is_inside(source), Scaling(call, 1).real(x.at(ir::joined(part(index, 0, 2), source))));
    };
    const auto average = [&](const Index& index, const Expr& sum) {
      const Index first = window.source(part(index, 2), Index(window.kernel.size()));
      Size taps = 1;
      for (size_t i = 0; i < first.size(); ++i) {
        taps *= with_pads ? window.kernel[i] : min(first[i] + window.kernel[i], window.input[i]) - max(first[i], 0);
      }
      return Scaling(call, 3).integer_rounded_last(sum / cast(value_of(taps), DType::kF32), x.type());
    };
    const Shape shape = ir::joined(part(x.shape(), 0, 2), window.output);
    return reduce(like(x, shape), Reduction::kSum, window.kernel, term, average);
  });
}

}  // namespace

std::vector<Operator> quantized_layers_operators() {
  constexpr ir::Role kRole = ir::Role::kOther;
  return {
      {"QLinearAdd", Since(1), 8, kBytes, QLinearBinary<ir::Op::kAdd>, kRole, kMicrosoft},
      {"QLinearAveragePool", Since(1), 5, kBytes, QLinearAveragePool, kRole, kMicrosoft},
      {"QLinearConcat", Since(1), kVariadic, {DType::kF32}, QLinearConcat, kRole, kMicrosoft},
      {"QLinearGlobalAveragePool", Since(1), 5, kBytes, QLinearGlobalAveragePool, kRole, kMicrosoft},
      {"QLinearLeakyRelu", Since(1), 5, kBytes, QLinearLeakyRelu, kRole, kMicrosoft},
      {"QLinearMul", Since(1), 8, kBytes, QLinearBinary<ir::Op::kMultiply>, kRole, kMicrosoft},
      {"QLinearSigmoid", Since(1), 5, kBytes, QLinearSigmoid, kRole, kMicrosoft},
      {"QLinearSoftmax", Since(1), 5, kBytes, QLinearSoftmax, kRole, kMicrosoft},
      {"QLinearWhere", Since(1), 9, kBool, QLinearWhere, kRole, kMicrosoft},
  };
}

}  // namespace ortvk::ops
