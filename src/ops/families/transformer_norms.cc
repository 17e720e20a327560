// Layer norms that are joined with the residual sum or the embeddings before them, or with a gate.

#include "ops/math/functions.h"
#include "ops/math/statistics.h"
#include "ops/operator.h"

namespace ortvk::ops {
namespace {

constexpr float kEpsilon = 1e-12F;

Axes last_axis(const Value& x) { return axis_range(x.rank(), x.rank() - 1, x.rank()); }

/// The element of a vector that runs along `x`'s last axis.
Expr along_row(const Value& vector, const Value& x, const Index& index, const char* what) {
  expect_shape(vector, {x.extent(-1)}, what);
  return vector.at({index.back()});
}

Value residual_sum(Call& call, size_t bias_input) {
  const Value x = call.input(0);
  expect_rank(x, 1, 3, "the input");
  const auto bias = call.optional_input(bias_input);
  return map(like(x), [&](const Index& i) {
    const Expr sum = x.at(i) + call.input(1).broadcast_at(i, x.shape());
    return bias ? sum + along_row(*bias, x, i, "the bias") : sum;
  });
}

Lowering SkipLayerNormalization(Attributes& attributes) {
  return [epsilon = attributes.get("epsilon", kEpsilon)](Call& call) {
    const Value sum = residual_sum(call, 4);
    const Moments moments(sum, last_axis(sum), epsilon);
    const auto beta = call.optional_input(3);
    const Value y = map(like(sum), [&](const Index& i) {
      const Expr scaled = moments.standardized(i) * along_row(call.input(2), sum, i, "gamma");
      return beta ? scaled + along_row(*beta, sum, i, "beta") : scaled;
    });
    return Outputs{y, moments.mean, moments.inverse_deviation, sum};
  };
}

Lowering SkipSimplifiedLayerNormalization(Attributes& attributes) {
  return [epsilon = attributes.get("epsilon", kEpsilon)](Call& call) {
    const Value sum = residual_sum(call, 3);
    const Value square = mean_of({call.graph(), DType::kF32, sum.shape()}, last_axis(sum),
                                 [&](const Index& i) { return pow(sum.at(i), 2); });
    const Value inverse = map(like(square), [&](const Index& i) { return 1 / sqrt(square.at(i) + epsilon); });
    const Value y = map(like(sum), [&](const Index& i) {
      return sum.at(i) * inverse.at(i) * along_row(call.input(2), sum, i, "gamma");
    });
    // Nothing is subtracted, so the mean is given as zero.
    return Outputs{y, map(like(square), [](const Index&) { return 0; }), inverse, sum};
  };
}

Lowering GatedRMSNorm(Attributes& attributes) {
  const bool is_silu = attributes.one_of("activation", {"silu", "swish", "sigmoid"}) != "sigmoid";
  return [is_silu, epsilon = attributes.get("epsilon", 1e-5F)](Call& call) {
    const Value given = call.input(0);
    const Value scale = call.input(1);
    expect_rank(scale, 1, 1, "the scale");
    expect_shape(call.input(2), given.shape(), "the gate");
    const Size width = scale.extent(0).fix();
    if (width == 0 || given.extent(-1) % width != 0)
      fail("the input's last axis is not a multiple of the scale's length");
    const Shape heads = ir::joined(part(given.shape(), 0, given.rank() - 1), Shape{given.extent(-1) / width, width});
    const Value normed = rms_normalized(cast(reshape(given, heads), DType::kF32), scale, epsilon);
    const Value gate = reshape(call.input(2), heads);
    const Value y = map(like(given, heads), [&](const Index& i) {
      const Expr z = gate.at(i);
      return normed.at(i) * (is_silu ? z * logistic(z) : logistic(z));
    });
    return reshape(y, given.shape());
  };
}

/// The inputs that both embedding operators begin with.
enum Input : uint8_t { kWords, kSegments, kWordTable, kPositionTable, kSegmentTable, kGamma, kBeta, kMask };

/// Gives the real value of an element of one of the inputs from `kWordTable` to `kBeta`.
using Decode = std::function<Expr(size_t input, const Expr& element)>;

Outputs embed(Call& call, DType type, float epsilon, const std::optional<Value>& positions, const Decode& decode) {
  const Value words = call.input(kWords);
  const auto segments = call.optional_input(kSegments);
  expect_rank(words, 2, 2, "input_ids");
  if (segments) expect_shape(*segments, words.shape(), "segment_ids");
  const Size hidden = call.input(kWordTable).extent(-1);
  const auto row = [&](size_t input, const Expr& id, const Size& feature) {
    const Value table = call.input(input);
    expect_shape(table, {table.extent(0), hidden}, "an embedding table");
    const Expr valid = call.require((id >= 0) & (id < cast(value_of(table.extent(0)), DType::kI32)),
                                    "an id or a position is outside its embedding table");
    return decode(input, when(valid, table.at({to_size(id), feature})));
  };
  const Value sum = map({call.graph(), DType::kF32, ir::joined(words.shape(), Shape{hidden})}, [&](const Index& i) {
    const Index token{i[0], i[1]};
    const Expr position = positions ? positions->broadcast_at(token, words.shape()) : cast(value_of(i[1]), DType::kI32);
    const Expr both = row(kWordTable, words.at(token), i[2]) + row(kPositionTable, position, i[2]);
    return segments ? both + row(kSegmentTable, segments->at(token), i[2]) : both;
  });
  const Moments moments(sum, last_axis(sum), epsilon);
  const Value y = map({call.graph(), type, sum.shape()}, [&](const Index& i) {
    return moments.standardized(i) * decode(kGamma, along_row(call.input(kGamma), sum, i, "gamma")) +
           decode(kBeta, along_row(call.input(kBeta), sum, i, "beta"));
  });

  const auto mask = call.optional_input(kMask);
  if (mask) expect_shape(*mask, words.shape(), "the mask");
  const Result counts{call.graph(), DType::kI32, {words.extent(0)}};
  const auto is_token = [&](const Index& i, const Index& k) {
    return cast(equal(mask->at({i[0], k[0]}), 1), DType::kI32);
  };
  const Value lengths =
      mask ? reduce(counts, Reduction::kSum, {words.extent(1)}, is_token) : map(counts, [](const Index&) { return 0; });
  return {y, lengths, cast(sum, type)};
}

Lowering EmbedLayerNormalization(Attributes& attributes) {
  attributes.ignore("mask_index_type");  // It only tells shape inference whether the second output is there.
  return [epsilon = attributes.get("epsilon", kEpsilon)](Call& call) {
    return embed(call, call.input(kWordTable).type(), epsilon, call.optional_input(8),
                 [](size_t, const Expr& element) { return element; });
  };
}

Lowering QEmbedLayerNormalization(Attributes& attributes) {
  return [epsilon = attributes.get("epsilon", kEpsilon)](Call& call) {
    // The five scales follow the mask in the order of their tensors, and the five zero points follow those.
    return embed(call, DType::kF32, epsilon, std::nullopt, [&](size_t input, const Expr& element) {
      const size_t scale = input - kWordTable + kMask + 1;
      return (cast(element, DType::kF32) - cast(call.input(scale + 5).only(), DType::kF32)) * call.input(scale).only();
    });
  };
}

}  // namespace

std::vector<Operator> transformer_norms_operators() {
  constexpr ir::TypeSet kIds{DType::kI32};
  constexpr ir::Role kRole = ir::Role::kOther;
  return {
      {"EmbedLayerNormalization", Since(1), 9, kIds, EmbedLayerNormalization, kRole, kMicrosoft},
      {"GatedRMSNorm", Since(1), 3, kFloats, GatedRMSNorm, kRole, kMicrosoft},
      {"QEmbedLayerNormalization", Since(1), 18, kIds, QEmbedLayerNormalization, kRole, kMicrosoft},
      {"SkipLayerNormalization", Since(1), 5, kFloats, SkipLayerNormalization, kRole, kMicrosoft},
      {"SkipSimplifiedLayerNormalization", Since(1), 4, kFloats, SkipSimplifiedLayerNormalization, kRole, kMicrosoft},
  };
}

}  // namespace ortvk::ops
