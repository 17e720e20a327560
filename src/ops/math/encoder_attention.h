// What MultiHeadAttention and the projecting attentions share: their attributes, masks and caches.
#pragma once

#include <cstdint>
#include <optional>

#include "ops/attributes.h"
#include "ops/math/attention.h"

namespace ortvk::ops {

struct EncoderSettings {
  explicit EncoderSettings(Attributes& attributes);

  int64_t heads;
  float scale;
  float filter;  ///< What is added to the score of a masked key.
  bool causal;
};

/// Scales and masks. The first `length` keys count, of which `past` came before this run's.
void set_scores(Attention& attention, const EncoderSettings& settings, const std::optional<Value>& mask,
                const std::optional<Value>& bias, const Size& past, const Size& length);

/// The new rows after the past, on the last axis but one. With `used`, the past is a full-length buffer that holds so
/// many rows, and the result is as long.
Value extend(const std::optional<Value>& past, const Value& fresh, const std::optional<Size>& used);

}  // namespace ortvk::ops
