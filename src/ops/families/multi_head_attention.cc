// MultiHeadAttention, which takes a query, a key and a value that are projected already.

#include "ops/math/encoder_attention.h"
#include "ops/operator.h"

namespace ortvk::ops {
namespace {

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
  return [settings = EncoderSettings(attributes), shows_scores = attributes.has_output(3),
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

}  // namespace

std::vector<Operator> multi_head_attention_operators() {
  return {{"MultiHeadAttention", Since(1), 10, kFloats, MultiHeadAttention, ir::Role::kOther, kMicrosoft}};
}

}  // namespace ortvk::ops
