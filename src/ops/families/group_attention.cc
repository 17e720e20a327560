// GroupQueryAttention, the attention of language models, with its rotary embedding and its cache.

#include "ops/math/attention.h"
#include "ops/math/cache_coding.h"
#include "ops/math/statistics.h"
#include "ops/operator.h"

namespace ortvk::ops {
namespace {

enum Input : uint8_t {
  kQuery,
  kKey,
  kValue,
  kPastKey,
  kPastValue,
  kLastKeys,
  kTotalLength,
  kCosines,
  kSines,
  kPositions,
  kBias,
  kSink,
  kKeyScale,
  kValueScale,
  kQueryNorm,
  kKeyNorm,
  kTokenCounts,
  kInputCount
};

struct Settings {
  int64_t heads = 0;
  int64_t key_heads = 0;
  float scale = 0;
  float cap = 0;
  float query_epsilon = 0;
  float key_epsilon = 0;
  int64_t window = -1;
  int64_t shown_scores = 0;  ///< None, before the softmax, or after it.
  bool causal = true;
  bool rotary = false;
  bool interleaved = false;
  bool smooth = false;
  bool slides = false;  ///< Whether the cache holds only the latest keys.
  CacheCoding keys;
  CacheCoding values;
};

/// Where a run's tokens lie in the cache. The host looks at the total length only to tell a first prompt and to size
/// the cache, so that all steps over a full-length cache share one plan. The true lengths are read on the device.
class Lengths {
 public:
  /// `window` is 0 unless the cache slides.
  Lengths(Call& call, const Size& batch, Size tokens, Size fresh, Size past, int64_t window)
      : call_(call),
        last_keys_(call.input(kLastKeys)),
        counts_(call.optional_input(kTokenCounts)),
        total_(call.size(call.input(kTotalLength))),
        tokens_(std::move(tokens)),
        fresh_(std::move(fresh)),
        past_(std::move(past)),
        window_(window) {
    if (last_keys_.count() != batch) fail("seqlens_k must have one element for each of the batch");
    last_keys_ = reshape(last_keys_, {batch});
    if (counts_) expect_shape(*counts_, {batch}, "query_seqlens");
    if (counts_ && fresh_ != tokens_) fail("with query_seqlens there must be a key for each query");
    if (!(counts_ && window_ > 0) && total_ < tokens_)
      fail("total_sequence_length is less than the number of new tokens");
    if (past_ < window_) fail("a sliding cache must have room for local_window_size keys");
    capacity_ = window_ > 0 ? past_ + fresh_ : total_ <= past_ ? past_ : total_;
    is_prompt_ = !counts_ && !tokens_.is(1) && total_ == tokens_;
  }

  [[nodiscard]] const Size& total() const { return total_; }
  [[nodiscard]] const Size& capacity() const { return capacity_; }
  /// A first prompt is padded on the right, so its tokens come first however long it is.
  [[nodiscard]] bool is_prompt() const { return is_prompt_; }

  /// How many keys there are, the new ones included.
  [[nodiscard]] Size length(const Size& batch) const {
    if (counts_) return first_token(batch) + count(batch);
    return max(min(to_size(last_keys_.at({batch})) + 1, limit()), is_prompt_ ? 0 : tokens_);
  }
  [[nodiscard]] Size first_token(const Size& batch) const {
    if (counts_) return max(min(to_size(last_keys_.at({batch})) + 1 - count(batch), limit() - tokens_), 0);
    return is_prompt_ ? 0 : length(batch) - tokens_;
  }
  /// A token's position. Padding that query_seqlens declares stays at the last.
  [[nodiscard]] Size position(const Size& batch, const Size& token) const {
    return counts_ ? max(min(first_token(batch) + token, length(batch) - 1), 0) : first_token(batch) + token;
  }
  /// No row from this one on is written.
  [[nodiscard]] Size used() const { return counts_ ? min(total_ + tokens_, capacity_) : total_; }
  [[nodiscard]] Size first_fresh(const Size& batch) const { return fresh_.is(0) ? length(batch) : first_token(batch); }

  /// How many of `count` keys a sliding cache has dropped. It drops as many at once as it can spare.
  [[nodiscard]] Size dropped(const Size& count) const {
    if (window_ == 0) return 0;
    const Size spare = past_ - window_ + 1;
    return ceil_div(max(count - past_, 0), spare) * spare;
  }
  /// The position of the cache's first key before the run.
  [[nodiscard]] Size origin(const Size& batch) const { return dropped(first_token(batch)); }

  /// `size`, which also fails the run if the length does not fit.
  [[nodiscard]] Expr checked(const Size& batch, const Size& size) const {
    const Size last = to_size(last_keys_.at({batch}));
    if (counts_) {
      const Expr agrees = equals(last + 1, length(batch)) & equals(to_size(counts_->at({batch})), count(batch));
      return when(
          call_.require(agrees, "query_seqlens and seqlens_k disagree, or leave the cache no room for the padding"),
          cast(value_of(size), DType::kI32));
    }
    const Expr fits = ~below(last, is_prompt_ ? 0 : max(tokens_ - 1, 0)) & below(last, max(limit(), 1));
    const Expr valid = call_.require(fits, "seqlens_k gives a length beyond the cache, or less than the new tokens");
    return select(valid, cast(value_of(size), DType::kI32), 0);
  }

 private:
  [[nodiscard]] Size count(const Size& batch) const {
    return counts_ ? max(min(to_size(counts_->at({batch})), tokens_), 0) : tokens_;
  }
  [[nodiscard]] Size limit() const { return window_ > 0 ? Size(ir::kMaxElements / 2) : min(capacity_, past_ + fresh_); }

  Call& call_;
  Value last_keys_;
  std::optional<Value> counts_;  ///< How many of each sequence's tokens are no padding.
  Size total_;
  Size tokens_;
  Size fresh_;
  Size past_;
  int64_t window_;
  Size capacity_;
  bool is_prompt_ = false;
};

/// The query, the key and the value, split into heads.
std::vector<Value> operands_of(Call& call, const Settings& settings) {
  std::vector<Value> operands;
  if (call.optional_input(kKey)) {
    operands = {split_heads(call.input(kQuery), settings.heads, "the query"),
                split_heads(call.input(kKey), settings.key_heads, "the key"),
                split_heads(call.input(kValue), settings.key_heads, "the value")};
  } else {
    operands = split_packed_heads(call.input(kQuery), settings.heads, settings.key_heads);
  }
  if (const auto weight = call.optional_input(kQueryNorm))
    operands[0] = rms_normalized(operands[0], *weight, settings.query_epsilon);
  if (const auto weight = call.optional_input(kKeyNorm))
    operands[1] = rms_normalized(operands[1], *weight, settings.key_epsilon);
  return operands;
}

Rotation rotation_of(Call& call, const Settings& settings, const Lengths& lengths, const Attention& attention) {
  if (!settings.rotary) return {};
  const auto positions = call.optional_input(kPositions);
  if (positions) {
    expect_rank(*positions, 2, 2, "position_ids");
    if (positions->extent(0) != attention.batch || positions->extent(1) < attention.queries) {
      fail("position_ids must have a position for each token");
    }
  }
  const auto position = [&lengths, positions](const Index& i) {
    return !positions            ? cast(value_of(lengths.position(i[0], i[2])), DType::kI32)
           : lengths.is_prompt() ? positions->at({0, 0}) + value_of(i[2])
                                 : positions->at({i[0], i[2]});
  };
  const Value cosines = call.input(kCosines);
  return rotation_from(call, cosines, call.input(kSines), position, attention.features, settings.interleaved);
}

/// Makes `operand` read the whole cache instead of the new rows, and returns the present.
Value cache(Element& operand, const std::optional<Value>& past, const Size& fresh, const Lengths& lengths,
            const Attention& attention, const CacheCoding& coding) {
  const Element rows = operand;
  const auto first = [&](const Index& i) { return lengths.checked(i[0], lengths.first_fresh(i[0])); };
  const Shape shape{attention.batch, attention.key_heads, lengths.capacity(), coding.width(attention.features)};
  const Value present =
      append({attention.graph, coding.type(), shape}, past, {2, fresh, first, rows, /*clears=*/true, lengths.used()});
  if (!past || !fresh.is(1) || coding.is_quantized()) {
    operand = elements_of(present);
    return present;
  }
  // A decoding step takes its one new row from where that was computed, so it need not wait for the append.
  operand = [rows, past, &lengths](const Index& i) {
    return branch(below(i[2], lengths.first_fresh(i[0])), past->at(i), rows(with(i, 2, 0)));
  };
  return present;
}

/// The same for a sliding cache. The operand reads the keys that it holds, followed by the new ones.
Value slide(Element& operand, const Value& past, const Lengths& lengths, const Attention& attention) {
  const Value joined = map(like(past, with(past.shape(), 2, lengths.capacity())), [&](const Index& i) {
    const Size held = lengths.first_token(i[0]) - lengths.origin(i[0]);
    return branch(below(i[2], held), past.at(i),
                  when(below(i[2] - held, attention.queries), operand(with(i, 2, i[2] - held))));
  });
  operand = elements_of(joined);
  return map(like(past), [&](const Index& i) {
    const Size position = i[2] + lengths.dropped(lengths.length(i[0]));
    return when(below(position, lengths.length(i[0])), joined.at(with(i, 2, position - lengths.origin(i[0]))));
  });
}

void set_scores(Call& call, const Settings& settings, const Lengths& lengths, Attention& attention) {
  const auto bias = call.optional_input(kBias);
  if (bias) {
    expect_rank(*bias, 4, 4, "attention_bias");
    if (bias->extent(3) < lengths.total()) fail("attention_bias is shorter than total_sequence_length");
  }
  attention.score = [&, bias](const Index& i, const Expr& dot) {
    const Expr score = soft_cap(dot * attention.scale_or_default(settings.scale), settings.cap);
    if (!bias) return score;
    const Shape shape{attention.batch, attention.heads, attention.queries, bias->extent(3)};
    const Size key = i[3] + lengths.origin(i[0]);
    return score + when(below(key, shape[3]), bias->broadcast_at(with(i, 3, key), shape));
  };
  const auto end = [&](const Size& batch, const Size& query) {
    const Size length = lengths.length(batch);
    return (settings.causal ? min(lengths.first_token(batch) + query + 1, length) : length) - lengths.origin(batch);
  };
  attention.end_key = [&, end](const Size& batch, const Size& query) {
    return lengths.checked(batch, end(batch, query));
  };
  if (settings.window >= 0) {
    attention.first_key = [&, end](const Size& batch, const Size& query) {
      return value_of(max(end(batch, query) - std::min(settings.window, ir::kMaxElements), 0));
    };
  }
  const auto sink = call.optional_input(kSink);
  if (sink) expect_shape(*sink, {attention.heads}, "head_sink");
  if (sink || settings.smooth) {
    attention.sink = [sink](const Size& head) { return sink ? sink->at({head}) : cast(0, DType::kF32); };
  }
  attention.zero_masked_rows = settings.window == 0;
}

Outputs lower(Call& call, const Settings& settings) {
  const std::vector<Value> operands = operands_of(call, settings);
  Attention attention = Attention::of(operands[0], operands[1], operands[2]);
  if (attention.value_features != attention.features) fail("the key and the value must be equally wide");
  if (attention.queries == 1) attention.queries = 1;
  // A layer that shares another's cache brings no keys of its own.
  const Size fresh = attention.keys == attention.queries ? attention.queries : 0;
  if (attention.keys != fresh) fail("there must be a key for each query, or none at all");

  const auto past_key = call.optional_input(kPastKey);
  const auto past_value = call.optional_input(kPastValue);
  if (past_key.has_value() != past_value.has_value()) fail("past_key and past_value must be given together");
  if (past_key) {
    expect_rank(*past_key, 4, 4, "past_key");
    for (const auto& [past, coding] :
         {std::pair(*past_key, &settings.keys), std::pair(*past_value, &settings.values)}) {
      const int64_t width = coding->width(attention.features);
      pin_extent(past, 3, width, "the past");
      expect_shape(past, {attention.batch, attention.key_heads, past_key->extent(2), width}, "the past");
    }
  }
  const Lengths lengths(call, attention.batch, attention.queries, fresh, past_key ? past_key->extent(2) : 0,
                        settings.slides ? settings.window : 0);
  if (settings.slides && fresh != attention.queries) fail("a sliding cache needs a key for each query");
  if (fresh.is(0) && !attention.queries.is(0) && lengths.total() > (past_key ? past_key->extent(2) : 0)) {
    fail("without new keys, the past must hold all of total_sequence_length");
  }
  const Rotation rotate = rotation_of(call, settings, lengths, attention);
  attention.query = rotate(attention.query);
  attention.key = rotate(attention.key);
  attention.keys = lengths.capacity();
  const auto present = [&](Element& operand, const std::optional<Value>& past, const CacheCoding& coding) {
    operand = coding.encode(call, attention.key_heads, attention.features, operand);
    const Value stored = settings.slides && past ? slide(operand, *past, lengths, attention)
                                                 : cache(operand, past, fresh, lengths, attention, coding);
    operand = coding.decode(call, attention.key_heads, attention.features, operand);
    return stored;
  };
  const Value present_key = present(attention.key, past_key, settings.keys);
  const Value present_value = present(attention.value, past_value, settings.values);
  set_scores(call, settings, lengths, attention);

  const Value merged = merge_heads(attention.output());
  Outputs outputs{reshape(merged, with(merged.shape(), 1, operands[0].extent(2))), present_key, present_value};
  if (settings.shown_scores != 0) {
    attention.keys = lengths.total();
    outputs.push_back(settings.shown_scores == 1 ? attention.scores(0) : attention.weights());
  }
  return outputs;
}

Lowering GroupQueryAttention(Attributes& attributes) {
  const float epsilon = attributes.get("qk_norm_epsilon", 1e-6F);
  const auto cache_type = [&](size_t input, size_t output) {
    if (attributes.has_input(input)) return attributes.input_type(input);
    return attributes.has_output(output) ? attributes.output_type(output) : attributes.input_type(kQuery);
  };
  const Settings settings{.heads = attributes.required<int64_t>("num_heads"),
                          .key_heads = attributes.required<int64_t>("kv_num_heads"),
                          .scale = attributes.get("scale", 0.0F),
                          .cap = attributes.get("softcap", 0.0F),
                          .query_epsilon = attributes.get("q_norm_epsilon", epsilon),
                          .key_epsilon = attributes.get("k_norm_epsilon", epsilon),
                          .window = attributes.get("local_window_size", -1),
                          .shown_scores = attributes.get("qk_output", 0),
                          .causal = attributes.flag("causal", true),
                          .rotary = attributes.get("do_rotary", 0) == 1,
                          .interleaved = attributes.get("rotary_interleaved", 0) == 1,
                          .smooth = attributes.get("smooth_softmax", 0) == 1,
                          .slides = attributes.flag("sliding_window_cache"),
                          .keys = {attributes, "k", cache_type(kPastKey, 1), kKeyScale},
                          .values = {attributes, "v", cache_type(kPastValue, 2), kValueScale}};
  const int64_t bits = attributes.get("kv_cache_bit_width", 0);
  if (settings.keys.code_bits() != bits || settings.values.code_bits() != bits)
    decline("kv_cache_bit_width does not go with the caches' types");
  if (attributes.has_input(kTokenCounts) && (!settings.causal || !attributes.has_input(kPastKey))) {
    decline("query_seqlens needs causal attention and a past");
  }
  if (settings.slides && (settings.window < 1 || settings.shown_scores != 0))
    decline("a sliding cache needs a window, and has no qk_output");
  if (settings.heads < 1 || settings.key_heads < 1) decline("the numbers of heads must be positive");
  if (!settings.causal && settings.window >= 0) decline("a window needs causal attention");
  if (settings.shown_scores < 0 || settings.shown_scores > 2) decline("qk_output must be 0, 1 or 2");
  return [settings](Call& call) { return lower(call, settings); };
}

}  // namespace

std::vector<Operator> group_attention_operators() {
  constexpr ir::TypeSet kTypes = kFloats | ir::TypeSet{DType::kF8E4M3FN};
  return {{"GroupQueryAttention", Since(1), kInputCount, kTypes, GroupQueryAttention, ir::Role::kOther, kMicrosoft}};
}

}  // namespace ortvk::ops
