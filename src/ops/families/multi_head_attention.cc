// The attention operators that ONNX Runtime's optimisers write for encoders: MultiHeadAttention, and Attention and
// QAttention, which project their input first.

#include <array>

#include "ops/attention.h"
#include "ops/linear_algebra.h"
#include "ops/operator.h"
#include "ops/quantization.h"

namespace ortvk::ops {
namespace {

struct Settings {
  explicit Settings(Attributes& attributes)
      : heads(attributes.required<int64_t>("num_heads")),
        scale(attributes.get("scale", 0.0F)),
        filter(attributes.get("mask_filter_value", -10000.0F)),
        causal(attributes.flag("unidirectional")) {
    if (heads < 1) decline("num_heads must be positive");
  }

  int64_t heads;
  float scale;
  float filter;  ///< What is added to the score of a masked key.
  bool causal;
};

/// Whether the mask, in any of its forms, lets a query see a key.
Expr is_seen(const Value& mask, const Index& i, const Size& past, const Attention& attention) {
  const Size& batch = attention.batch;
  expect_rank(mask, 1, 4, "the mask");
  if (mask.rank() == 1) {
    // Lengths; or ends and then starts; or lengths and then offsets that only repeat them.
    const Expr key = cast(value_of(i[3]), DType::kI32);
    const Expr before_end = key < mask.at({i[0]});
    if (mask.count() == batch) return before_end;
    if (mask.count() == batch * 2) return before_end & (key >= mask.at({batch + i[0]}));
    if (mask.count() == batch * 3 + 2) return before_end;
    fail("a mask of one axis must have 1 or 2 elements for each of the batch, or 3 and 2 more");
  }
  if (mask.rank() == 2) return mask.broadcast_at({i[0], i[3]}, {batch, attention.keys}) > 0;
  if (mask.rank() == 3) return mask.broadcast_at({i[0], i[2], i[3]}, {batch, attention.queries, attention.keys}) > 0;
  // A square over the longest sequence, of which the rows after the past count.
  const Size& longest = mask.extent(3);
  expect_shape(mask, {batch, 1, longest, longest}, "the mask");
  if (longest < past + attention.queries) fail("the mask is smaller than the sequence");
  return when(below(i[3], longest), mask.at({i[0], 0, past + i[2], i[3]})) > 0;
}

/// Scales and masks. The first `length` keys count, of which `past` came before this run's.
void set_scores(Attention& attention, const Settings& settings, const std::optional<Value>& mask,
                const std::optional<Value>& bias, const Size& past, const Size& length) {
  Attention counted = attention;
  counted.keys = length;
  attention.score = [=](const Index& i, const Expr& dot) {
    Expr score = dot * counted.scale_or_default(settings.scale);
    if (bias) score = score + bias->broadcast_at(i, {counted.batch, counted.heads, counted.queries, length});
    if (mask) score = select(is_seen(*mask, i, past, counted), score, score + settings.filter);
    return only_if(below(i[3], length), score);
  };
  if (!settings.causal && same(length, attention.keys)) return;
  attention.end_key = [=](const Size&, const Size& query) {
    const bool is_causal = settings.causal && counted.queries != 1;
    return value_of(is_causal ? min(past + query + 1, length) : length);
  };
}

/// The new rows after the past, on the last axis but one. With `used`, the past is a full-length buffer that holds so
/// many rows, and the result is as long.
Value extend(const std::optional<Value>& past, const Value& fresh, const std::optional<Size>& used) {
  if (!past) return fresh;
  const size_t axis = fresh.rank() - 2;
  expect_rank(*past, fresh.rank(), fresh.rank(), "the past");
  pin_extent(*past, axis + 1, fresh.extent(-1).fix(), "the past");
  expect_shape(*past, with(fresh.shape(), axis, past->shape()[axis]), "the past");
  if (!used) return concat(std::array{*past, fresh}, axis);
  const Size& count = fresh.shape()[axis];
  if (*used < 0 || *used + count > past->shape()[axis]) fail("past_sequence_length leaves no room in the cache");
  return append(like(*past), past,
                {axis, count, [&](const Index&) { return value_of(*used); }, elements_of(fresh), false, *used + count});
}

/// One of the operands that lie side by side in [batch, length, heads, operands, features].
Value unpack(const Value& packed, int64_t operand, int64_t operands, int64_t heads) {
  expect_shape(packed, with(with(packed.shape(), 2, heads), 3, operands), "a packed input");
  pin_extent(packed, 4, packed.extent(4).fix(), "a packed input");
  return map(like(packed, {packed.extent(0), heads, packed.extent(1), packed.extent(4).fix()}),
             [&](const Index& i) { return packed.at({i[0], i[2], i[1], operand, i[3]}); });
}

/// The query, the key and the value, split into heads and with their bias.
std::vector<Value> operands_of(Call& call, int64_t heads) {
  const Value query = call.input(0);
  const auto key = call.optional_input(1);
  std::vector<Value> operands;
  if (!key) {
    expect_rank(query, 5, 5, "a query without a key");
    for (int64_t i = 0; i < 3; ++i) operands.push_back(unpack(query, i, 3, heads));
  } else if (key->rank() == 5) {
    operands = {split_heads(query, heads, "the query"), unpack(*key, 0, 2, heads), unpack(*key, 1, 2, heads)};
  } else if (key->rank() == 4) {
    operands = {split_heads(query, heads, "the query"), *key, call.input(2)};
  } else {
    operands = {split_heads(query, heads, "the query"), split_heads(*key, heads, "the key"),
                split_heads(call.input(2), heads, "the value")};
  }
  const auto bias = call.optional_input(3);
  if (!bias) return operands;
  expect_shape(*bias, {(operands[0].extent(3) * 2 + operands[2].extent(3)) * heads}, "the bias");
  // Keys that come in heads are a cache, which has its bias already.
  const size_t biased = key && key->rank() == 4 ? 1 : 3;
  Size first = 0;
  for (size_t number = 0; number < biased; ++number) {
    const Value x = operands[number];
    if (number == 1 && x.extent(3) != operands[0].extent(3)) fail("the query and the key must be equally wide");
    operands[number] =
        map(like(x), [&](const Index& i) { return x.at(i) + bias->at({first + i[1] * x.extent(3) + i[3]}); });
    first += x.extent(3) * heads;
  }
  return operands;
}

/// In a beam search, each past place of the cache is read from the beam that `beams` names.
Element through_beams(Call& call, const Value& cache, const Value& beams, const Size& past) {
  expect_rank(beams, 3, 3, "cache_indirection");
  const Size& width = beams.extent(1);
  if (beams.extent(0) * width != cache.extent(0) || beams.extent(2) < past) {
    fail("cache_indirection must have a beam for each sequence and past place");
  }
  return [&call, cache, beams, past, width](const Index& i) {
    const Expr beam = beams.at({i[0] / width, i[0] % width, i[2]});
    const Expr valid =
        call.require((beam >= 0) & (beam < cast(value_of(width), DType::kI32)), "a beam is out of range");
    const Size source = i[0] / width * width + to_size(select(valid, beam, 0));
    return branch(below(i[2], past), cache.at(with(i, 0, source)), cache.at(i));
  };
}

Lowering MultiHeadAttention(Attributes& attributes) {
  return [settings = Settings(attributes), shows_scores = attributes.has_output(3),
          score_type = attributes.output_type(attributes.has_output(3) ? 3 : 0)](Call& call) {
    const std::vector<Value> operands = operands_of(call, settings.heads);
    const auto past_key = call.optional_input(6);
    const auto past_value = call.optional_input(7);
    if (past_key.has_value() != past_value.has_value()) fail("past_key and past_value must be given together");
    const auto given_length = call.optional_input(8);
    const auto used = given_length && past_key ? std::optional(call.size(*given_length)) : std::nullopt;
    const Value key = extend(past_key, operands[1], used);
    const Value value = extend(past_value, operands[2], used);
    const Size past = used.value_or(past_key ? past_key->extent(2) : 0);
    const Size length = past + operands[1].extent(2);

    Attention attention = Attention::of(operands[0], key, value);
    if (const auto beams = call.optional_input(9)) {
      attention.key = through_beams(call, key, *beams, past);
      attention.value = through_beams(call, value, *beams, past);
    }
    set_scores(attention, settings, call.optional_input(4), call.optional_input(5), past, length);
    Outputs outputs{merge_heads(attention.output()), key, value};
    attention.keys = length;
    if (shows_scores) outputs.push_back(cast(attention.scores(minus_infinity(attention.type)), score_type));
    return outputs;
  };
}

/// What follows the projection in Attention and QAttention.
struct Projected {
  explicit Projected(Attributes& attributes)
      : settings(attributes),
        widths(attributes.ints("qkv_hidden_sizes")),
        rotary(attributes.flag("do_rotary")),
        rotary_width(attributes.get("rotary_embedding_dim", 0)),
        shares_buffer(attributes.flag("past_present_share_buffer")),
        shows_present(attributes.has_output(1)) {
    if (!widths.empty() && (widths.size() != 3 || widths[0] != widths[1] || widths[0] < 0 || widths[2] < 0)) {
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

  Settings settings;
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
          const auto zero = call.optional_input(6);
          return centered(x.at({i[0], i[1], k[0]}), zero ? zero->only() : 0);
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

std::vector<Operator> multi_head_attention_operators() {
  return {
      {"Attention", Since(1), 7, kFloats, ProjectedAttention, ir::Role::kOther, kMicrosoft},
      {"MultiHeadAttention", Since(1), 10, kFloats, MultiHeadAttention, ir::Role::kOther, kMicrosoft},
      {"QAttention", Since(1), 9, kBytes, QAttention, ir::Role::kOther, kMicrosoft},
  };
}

}  // namespace ortvk::ops
