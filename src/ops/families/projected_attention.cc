// ONNX Runtime's Attention and QAttention, which project one input to the query, the key and the value.

#include <algorithm>

#include "ops/math/encoder_attention.h"
#include "ops/math/linear_algebra.h"
#include "ops/math/quantization.h"
#include "ops/operator.h"

namespace ortvk::ops {
namespace {

/// What follows the projection in Attention and QAttention.
struct Projected {
  explicit Projected(Attributes& attributes)
      : settings(attributes),
        widths(attributes.ints("qkv_hidden_sizes")),
        rotary(attributes.flag("do_rotary")),
        rotary_width(attributes.get("rotary_embedding_dim", 0)),
        shares_buffer(attributes.flag("past_present_share_buffer")),
        shows_present(attributes.has_output(1)) {
    const auto is_bad = [](int64_t width) { return width < 0 || width > ir::kMaxElements; };
    if (!widths.empty() && (widths.size() != 3 || widths[0] != widths[1] || std::ranges::any_of(widths, is_bad))) {
      decline("qkv_hidden_sizes must be three sizes, the first two equal");
    }
  }

  /// `past` and the present are [2, batch, heads, length, features]: the keys, then the values.
  [[nodiscard]] Outputs attend(const Value& projection, const std::optional<Value>& mask,
                               const std::optional<Value>& past, const std::optional<Value>& bias,
                               const std::optional<Size>& used) const {
    if (past) expect_rank(*past, 5, 5, "the past");
    const Size before = !past ? 0 : used.value_or(past->extent(3));
    std::vector<Value> operands = operands_of(projection, before);
    const Size length = before + projection.extent(1);
    std::optional<Value> present;
    if (past || shows_present) {
      const Shape shape = operands[1].shape();
      expect_shape(operands[2], shape, "the value of an attention with a cache");
      const Value both = map(like(projection, ir::joined(Shape{2}, shape)), [&](const Index& i) {
        return branch(below(i[0], 1), operands[1].at(part(i, 1)), operands[2].at(part(i, 1)));
      });
      present = extend(past, both, used);
    }
    for (int64_t half = 0; half < 2 && past; ++half) {
      operands[static_cast<size_t>(half) + 1] = reshape(narrow(*present, 0, half, 1), part(present->shape(), 1));
    }
    Attention attention = Attention::of(operands[0], operands[1], operands[2]);
    set_scores(attention, settings, mask, bias, before, length);
    Outputs outputs{merge_heads(attention.output())};
    if (present) outputs.push_back(*present);
    return outputs;
  }

  [[nodiscard]] std::vector<Value> operands_of(const Value& projection, const Size& before) const {
    const int64_t all = projection.extent(2).fix();
    const Ints own = widths.empty() ? Ints(3, all / 3) : widths;
    if (own[0] + own[1] + own[2] != all) fail("the weights' ", all, " columns do not make a query, a key and a value");
    std::vector<Value> operands;
    for (int64_t first = 0; const int64_t width : own) {
      operands.push_back(split_heads(narrow(projection, 2, first, width), settings.heads, "the projection"));
      first += width;
    }
    if (!rotary) return operands;
    const int64_t features = own[0] / settings.heads;
    const int64_t width = rotary_width == 0 ? features : rotary_width;
    if (width < 0 || width > features || width % 2 != 0) fail("rotary_embedding_dim must be even and fit a head");
    const auto angle = [&](const Index& i) {
      constexpr float kBase = 10000;
      const Expr exponent = cast(value_of(i[3]), DType::kF32) * (-2.0 / static_cast<double>(width));
      return cast(value_of(before + i[2]), DType::kF32) * pow(kBase, exponent);
    };
    const Rotation rotate{width, false, [&](const Index& i) { return cos(angle(i)); },
                          [&](const Index& i) { return sin(angle(i)); }};
    for (size_t i = 0; i < 2; ++i) operands[i] = map(like(operands[i]), rotate(elements_of(operands[i])));
    return operands;
  }

  EncoderSettings settings;
  Ints widths;
  bool rotary;
  int64_t rotary_width;
  bool shares_buffer;
  bool shows_present;
};

void expect_projection(const Value& x, const Value& weights, const std::optional<Value>& bias) {
  expect_rank(x, 3, 3, "the input");
  expect_rank(weights, 2, 2, "the weight");
  if (bias) expect_shape(*bias, {weights.extent(1)}, "the bias");
}

Lowering ProjectedAttention(Attributes& attributes) {
  return [projected = Projected(attributes)](Call& call) {
    const auto bias = call.optional_input(2);
    expect_projection(call.input(0), call.input(1), bias);
    const Value sums = matmul(call.input(0), call.input(1));
    const Value projection =
        bias ? map(like(sums), [&](const Index& i) { return sums.at(i) + bias->at({i[2]}); }) : sums;
    const auto past = call.optional_input(4);
    const auto used = projected.shares_buffer && past ? std::optional(call.size(call.input(6))) : std::nullopt;
    return projected.attend(projection, call.optional_input(3), past, call.optional_input(5), used);
  };
}

Lowering QAttention(Attributes& attributes) {
  const Projected projected(attributes);
  if (projected.shares_buffer) decline("QAttention has no input for the length of a shared buffer");
  return [projected](Call& call) {
    const Value weights = call.input(1);
    const Value bias = call.input(2);
    expect_projection(call.input(0), weights, bias);
    const auto of_column = [&](const Value& x, const Size& column) {
      if (x.count() == 1) return x.only();
      expect_shape(x, {weights.extent(1)}, "the weight's scale or zero point");
      return x.at({column});
    };
    const auto centered = [](const Expr& x, const Expr& zero) {
      return cast(x, DType::kI32) - cast(zero, DType::kI32);
    };
    const auto weight_zero = call.optional_input(7);
    const Value x = call.input(0);
    expect_shape(x, with(x.shape(), 2, weights.extent(0)), "the input");
    const Value projection = product(
        like(bias, with(x.shape(), 2, weights.extent(1))), {weights.extent(0)},
        [&](const Index& i, const Index& k) {
          return centered(x.at({i[0], i[1], k[0]}), only_or_zero(call.optional_input(6)));
        },
        [&](const Index& i, const Index& k) {
          return centered(weights.at({k[0], i[2]}), weight_zero ? of_column(*weight_zero, i[2]) : 0);
        },
        [&](const Index& i, const Expr& sum) {
          return cast(sum, DType::kF32) * (call.input(3).only() * of_column(call.input(4), i[2])) + bias.at({i[2]});
        });
    return projected.attend(projection, call.optional_input(5), call.optional_input(8), std::nullopt, std::nullopt);
  };
}

}  // namespace

std::vector<Operator> projected_attention_operators() {
  return {
      {"Attention", Since(1), 7, kFloats, ProjectedAttention, ir::Role::kOther, kMicrosoft},
      {"QAttention", Since(1), 9, kBytes, QAttention, ir::Role::kOther, kMicrosoft},
  };
}

}  // namespace ortvk::ops
