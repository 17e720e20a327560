// The standard's Attention, and TensorScatter, which updates its cache.

#include "ops/math/attention.h"

#include <algorithm>
#include <array>

#include "ops/operator.h"

namespace ortvk::ops {
namespace {

/// The values of `qk_matmul_output_mode`.
enum Stage : uint8_t { kScaled, kCapped, kMasked, kWeights };

Value after_past(const std::optional<Value>& past, const Value& fresh) {
  if (!past) return fresh;
  pin_extent(*past, 3, fresh.extent(3).fix(), "the past");
  return concat(std::array{*past, fresh}, 2);
}

/// A mask may be shorter than the keys, and then hides the rest.
Expr masked(const Expr& score, const Value& mask, const Index& index, const Attention& attention) {
  expect_rank(mask, 1, 4, "the mask");
  const Size& length = mask.extent(-1);
  const bool whole = length == attention.keys;
  if (!whole && length > attention.keys) fail("the mask ", mask.shape(), " is longer than the keys");
  const Expr element = mask.broadcast_at(index, {attention.batch, attention.heads, attention.queries, length});
  const Expr hidden = minus_infinity(score.type());
  const Expr result = score + (mask.type() == DType::kBool ? select(element, 0, hidden) : cast(element, score.type()));
  return whole ? result : branch(below(index[3], length), result, hidden);
}

/// How many keys before and after its own a query sees. A negative number is no bound.
struct Window {
  int64_t left = -1;
  int64_t right = -1;
};

/// `past` is the number of keys before the first query's own, unless there are `lengths`, whose last keys are those.
void limit_keys(Call& call, Attention& attention, Window window, const Size& past,
                const std::optional<Value>& lengths) {
  if (!lengths && window.left < 0 && window.right < 0) return;
  if (lengths) expect_shape(*lengths, {attention.batch}, "nonpad_kv_seqlen");
  const auto length = [&call, &attention, lengths](const Size& batch) {
    if (!lengths) return attention.keys;
    const Expr given = lengths->at({batch});
    const Expr valid = call.require((given >= 0) & (given <= value_of(attention.keys)),
                                    "nonpad_kv_seqlen is negative or beyond the number of keys");
    return to_size(select(valid, cast(given, DType::kI32), 0));
  };
  const auto key_at = [=, &attention](const Size& batch, const Size& query, const Size& distance) {
    const Size end = length(batch);
    return value_of(max(min((lengths ? end - attention.queries : past) + query + distance, end), 0));
  };
  // A window is cut to what can matter, so that no index overflows.
  const Size widest = attention.keys + attention.queries;
  attention.end_key = [=](const Size& batch, const Size& query) {
    return window.right < 0 ? value_of(max(length(batch), 0)) : key_at(batch, query, min(widest, window.right) + 1);
  };
  if (window.left < 0) return;
  attention.first_key = [=](const Size& batch, const Size& query) {
    return key_at(batch, query, -min(widest, window.left));
  };
}

Lowering StandardAttention(Attributes& attributes) {
  // The softmax is never less than float32, and float32 is within the rounding of any narrower result.
  attributes.ignore("softmax_precision");
  const int64_t stage = attributes.get("qk_matmul_output_mode", 0);
  if (stage < kScaled || stage > kWeights) decline("qk_matmul_output_mode ", stage, " is unknown");
  Window window{attributes.get("left_window_size", -1), attributes.get("right_window_size", -1)};
  if (std::min(window.left, window.right) < -1) decline("a window's size must be -1 or more");
  if (attributes.flag("is_causal")) window.right = 0;
  return [stage, window, heads = attributes.get("q_num_heads", 0), key_heads = attributes.get("kv_num_heads", 0),
          scale = attributes.find<float>("scale"), cap = attributes.get("softcap", 0.0F),
          shows_scores = attributes.has_output(3)](Call& call) {
    const bool merged = call.input(0).rank() == 3;
    const auto operand = [&](size_t input, int64_t count, const char* what) {
      expect_rank(call.input(input), merged ? 3 : 4, merged ? 3 : 4, what);
      return merged ? split_heads(call.input(input), count, what) : call.input(input);
    };
    const auto mask = call.optional_input(3);
    const auto past_key = call.optional_input(4);
    const auto past_value = call.optional_input(5);
    const auto lengths = call.optional_input(6);
    if (past_key.has_value() != past_value.has_value()) fail("past_key and past_value must be given together");
    if (past_key && lengths) fail("nonpad_kv_seqlen cannot be combined with a past");
    const Value key = after_past(past_key, operand(1, key_heads, "the key"));
    const Value value = after_past(past_value, operand(2, key_heads, "the value"));
    Attention attention = Attention::of(operand(0, heads, "the query"), key, value);

    const double factor = scale ? *scale : attention.scale_or_default(0);
    attention.zero_masked_rows = mask || lengths || window.left >= 0;
    attention.score = [&](const Index& index, const Expr& dot) {
      const Expr capped = soft_cap(dot * factor, cap);
      return mask ? masked(capped, *mask, index, attention) : capped;
    };
    limit_keys(call, attention, window, past_key ? past_key->extent(2) : 0, lengths);

    Outputs outputs{merged ? merge_heads(attention.output()) : attention.output(), key, value};
    if (!shows_scores) return outputs;
    const auto early = [&](const Index&, const Expr& dot) {
      return soft_cap(dot * factor, stage == kCapped ? cap : 0);
    };
    outputs.push_back(stage == kWeights  ? attention.weights()
                      : stage == kMasked ? attention.scores(minus_infinity(attention.type))
                                         : attention.dots(early));
    return outputs;
  };
}

Lowering TensorScatter(Attributes& attributes) {
  return [named_axis = attributes.get("axis", -2),
          circular = attributes.one_of("mode", {"linear", "circular"}) == "circular"](Call& call) {
    const Value past = call.input(0);
    const Value update = call.input(1);
    const auto starts = call.optional_input(2);
    const size_t axis = normalize_axis(named_axis, past.rank());
    if (axis == 0) fail("the axis cannot be the batch axis");
    expect_rank(update, past.rank(), past.rank(), "the update");
    const Size extent = past.shape()[axis];
    const Size count = update.shape()[axis];
    expect_shape(update, with(past.shape(), axis, count), "the update");
    if (count > extent) fail("the update is longer than the cache");
    if (starts) expect_shape(*starts, {past.extent(0)}, "write_indices");

    const auto first = [&](const Index& index) {
      if (!starts) return value_of(Size(0));
      const Expr start = starts->at({index[0]});
      const Expr fits = circular ? start >= 0 : (start >= 0) & (start <= value_of(extent - count));
      const Expr valid = call.require(fits, "write_indices puts the update outside the cache");
      return select(valid, circular ? start % value_of(extent) : start, 0);
    };
    if (!circular) return append(like(past), past, {axis, count, first, elements_of(update), false, extent});
    return map(like(past), [&](const Index& index) {
      const Size place = (index[axis] - to_size(first(index))) % extent;
      return branch(below(place, count), update.at(with(index, axis, place)), past.at(index));
    });
  };
}

}  // namespace

std::vector<Operator> attention_operators() {
  return {
      {"Attention", Since(23), 7, kReals, StandardAttention},
      {"TensorScatter", Since(24), 3, kAnyType, TensorScatter},
  };
}

}  // namespace ortvk::ops
