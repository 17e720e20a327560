#include "ops/math/encoder_attention.h"

#include <array>

#include "ops/views.h"

namespace ortvk::ops {
namespace {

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

}  // namespace

EncoderSettings::EncoderSettings(Attributes& attributes)
    : heads(attributes.required<int64_t>("num_heads")),
      scale(attributes.get("scale", 0.0F)),
      filter(attributes.get("mask_filter_value", -10000.0F)),
      causal(attributes.flag("unidirectional")) {
  if (heads < 1) decline("num_heads must be positive");
}

void set_scores(Attention& attention, const EncoderSettings& settings, const std::optional<Value>& mask,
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

}  // namespace ortvk::ops
