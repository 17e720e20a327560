// Operators that go between floats and quantised integers.

#include "ops/math/float8.h"
#include "ops/math/quantization.h"
#include "ops/operator.h"

namespace ortvk::ops {
namespace {

constexpr ir::TypeSet kQuantizedTypes = kBytes | kFloat8s | kSubBytes | ir::TypeSet{DType::kI16, DType::kU16};
constexpr ir::TypeSet kInt32{DType::kI32};

/// Which elements of a tensor share a scale and a zero point: all, those at one place on an axis, or a block along it.
class Granularity {
 public:
  explicit Granularity(Attributes& attributes)
      : axis_(attributes.get("axis", 1)), block_size_(attributes.get("block_size", 0)) {
    if (block_size_ < 0) decline("'block_size' is negative");
    block_size_ = std::min(block_size_, ir::kMaxElements);
  }

  /// Applies `function` to each element of input 0, with its scale from input 1 and its zero point from input 2.
  template <class Function>
  Value apply(Call& call, DType type, const Function& function) const {
    const Value x = call.input(0);
    const auto zero_point = call.optional_input(2);
    return map({call.graph(), type, x.shape()}, [&](const Index& index) {
      const Expr scale = cast(parameter(call.input(1), x, index, "the scale"), DType::kF32);
      return function(decoded(x.at(index), x.type()), scale,
                      zero_point ? parameter(*zero_point, x, index, "the zero point") : Expr(0));
    });
  }

 private:
  [[nodiscard]] Expr parameter(const Value& values, const Value& x, const Index& index, const char* what) const {
    if (block_size_ == 0 || values.rank() == 0) {
      return decoded(along_axis(values, x, axis_, what).broadcast_at(index, x.shape()), values.type());
    }
    const size_t axis = normalize_axis(axis_, x.rank());
    expect_shape(values, with(x.shape(), axis, ceil_div(x.shape()[axis], block_size_)), what);
    return decoded(values.at(with(index, axis, index[axis] / block_size_)), values.type());
  }

  int64_t axis_;
  int64_t block_size_;
};

/// The type that QuantizeLinear divides in, by its number in ONNX.
DType division_type(int64_t precision) {
  constexpr int64_t kFloat = 1;
  constexpr int64_t kFloat16 = 10;
  constexpr int64_t kBFloat16 = 16;
  if (precision == kFloat16) return DType::kF16;
  if (precision == kBFloat16) return DType::kBF16;
  if (precision != 0 && precision != kFloat) decline("the precision ", precision, " is not supported");
  return DType::kF32;
}

Lowering QuantizeLinear(Attributes& attributes) {
  attributes.ignore("output_dtype");  // The output has that type.
  const DType type = attributes.output_type();
  if (!kQuantizedTypes.contains(type)) decline("an output of ", type, " is not supported");
  return [=, granularity = Granularity(attributes), rounding = Float8Rounding(attributes),
          precision = division_type(attributes.get("precision", 0))](Call& call) {
    return granularity.apply(call, type, [&](const Expr& x, const Expr& scale, const Expr& zero_point) {
      const Expr steps = cast(cast(x, precision) / cast(scale, precision), precision);
      return is_float8(type) ? rounding.encode(steps + zero_point, type) : round_to_integer(steps, zero_point, type);
    });
  };
}

Lowering DequantizeLinear(Attributes& attributes) {
  attributes.ignore("output_dtype");  // The output has that type.
  const DType type = attributes.output_type();
  if (!kFloats.contains(type)) decline("an output of ", type, " is not supported");
  return [type, granularity = Granularity(attributes)](Call& call) {
    return granularity.apply(
        call, type, [](const Expr& q, const Expr& scale, const Expr& zero) { return dequantize(q, scale, zero); });
  };
}

Lowering DynamicQuantizeLinear(Attributes& /*attributes*/) {
  return [](Call& call) {
    const Quantized y = quantize_dynamically(call.input(0));
    return Outputs{y.values, y.scale, *y.zero_point};
  };
}

}  // namespace

std::vector<Operator> quantizing_operators() {
  return {
      {"DequantizeLinear", Since(10), 3, kQuantizedTypes | kInt32, DequantizeLinear},
      {"DequantizeLinear", Since(1), 3, kQuantizedTypes | kInt32, DequantizeLinear, ir::Role::kOther, kMicrosoft},
      {"DynamicQuantizeLinear", Since(11), 1, {DType::kF32}, DynamicQuantizeLinear},
      {"QuantizeLinear", Since(10), 3, kFloats | kFloat8s | kInt32, QuantizeLinear},
      {"QuantizeLinear", Since(1), 3, kFloats | kInt32, QuantizeLinear, ir::Role::kOther, kMicrosoft},
  };
}

}  // namespace ortvk::ops
