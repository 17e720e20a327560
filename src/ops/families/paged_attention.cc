// PagedAttention: the attention of a ragged batch, whose sequences share one cache in blocks.

#include <algorithm>

#include "ops/math/attention.h"
#include "ops/math/cache_coding.h"
#include "ops/math/ordering.h"
#include "ops/math/ragged.h"
#include "ops/math/statistics.h"
#include "ops/operator.h"

namespace ortvk::ops {
namespace {

enum Input : uint8_t {
  kQuery,
  kKey,
  kValue,
  kKeyCache,
  kValueCache,
  kStarts,
  kPasts,
  kBlockTable,
  kCosines,
  kSines,
  kSlots,
  kSink,
  kQueryNorm,
  kKeyNorm,
  kKeyScale,
  kValueScale,
  kBounds,  // Hints for sizing a launch. The true lengths are read on the device.
  kInputCount
};

/// A tile has about this many queries in all the heads that share its keys, and at least so many tokens.
constexpr int64_t kLinesInTile = 128;
constexpr int64_t kFewestInTile = 16;

CacheCoding coding_of(Attributes& attributes, const std::string& prefix, size_t cache, size_t scale) {
  const DType type = attributes.input_type(cache);
  const std::string name = attributes.find<std::string>(prefix + "_cache_dtype").value_or("");
  if (type == DType::kU8 ? name != "int4" : !name.empty() && name != to_string(type)) {
    decline("a cache of ", type, " with ", prefix, "_cache_dtype '", name, "' is not supported");
  }
  return {attributes, prefix, type, scale};
}

struct Settings {
  int64_t heads = 0;
  int64_t key_heads = 0;
  int64_t value_features = 0;
  int64_t window = -1;
  int64_t rotary_offset = 0;
  float scale = 0;
  float cap = 0;
  float epsilon = 0;
  bool causal = true;
  bool rotary = false;
  bool interleaved = false;
  CacheCoding keys;
  std::optional<CacheCoding> values;  ///< A latent cache has none: a value is the start of its key.
};

/// Where each sequence's keys lie in the caches, whose blocks are taken as one row of slots.
class Pages {
 public:
  Pages(Call& call, const RaggedBatch& batch, const Value& cache, int64_t block)
      : call_(call),
        batch_(batch),
        block_(block),
        slots_(cache.extent(0) * block),
        table_(map(like(call.input(kBlockTable)), [&](const Index& i) {
          const Expr page = call.input(kBlockTable).at(i);
          const Expr is_known = (page >= -1) & (page < as_int32(cache.extent(0)));
          const Expr valid = call.require(is_known | ~below(i[1] * block, batch.length_of(i[0])),
                                          "block_table names a block that the cache does not have");
          return select(valid & is_known, page, -1);
        })) {}

  [[nodiscard]] Expr is_mapped(const Size& sequence, const Size& position) const {
    return page_of(sequence, position) >= 0;
  }

  /// `rows` is at [0, head, token, feature]. The result is [slots, heads, width].
  [[nodiscard]] Value write(const Value& cache, const Size& tokens, const Element& rows) const {
    const Value flat = reshape(cache, {slots_, cache.extent(2), cache.extent(3)});
    return append(like(flat), flat,
                  {.count = tokens,
                   .first = [&](const Index& i) { return target_of(i[0], tokens); },
                   .fresh = [&](const Index& i) { return rows({0, i[1], i[0], i[2]}); },
                   .scattered = true});
  }

  /// What `write` gave, at [tile, head, position, feature].
  [[nodiscard]] Element read(const Value& written) const {
    return [this, written](const Index& i) {
      const Size sequence = batch_.owner_of(i[0]);
      return when(is_mapped(sequence, i[2]), written.at({slot_of(sequence, i[2]), i[1], i[3]}));
    };
  }

 private:
  [[nodiscard]] Expr page_of(const Size& sequence, const Size& position) const {
    return table_.at({sequence, position / block_});
  }
  [[nodiscard]] Size slot_of(const Size& sequence, const Size& position) const {
    return to_size(page_of(sequence, position)) * block_ + position % block_;
  }

  [[nodiscard]] Expr target_of(const Size& token, const Size& tokens) const {
    if (const auto slots = call_.optional_input(kSlots)) {
      expect_shape(*slots, {tokens}, "slot_mapping");
      const Expr slot = slots->at({token});
      return select(call_.require((slot >= -1) & (slot < as_int32(slots_)),
                                  "slot_mapping names a slot that the cache does not have"),
                    slot, -1);
    }
    const Size sequence = batch_.sequence_of(token);
    const Size position = batch_.position_of(token);
    return select(is_mapped(sequence, position), as_int32(slot_of(sequence, position)), -1);
  }

  Call& call_;
  const RaggedBatch& batch_;
  int64_t block_;
  Size slots_;
  Value table_;
};

/// The tokens' queries, keys and values, as those of one sequence.
Attention tokens_of(Call& call, const Settings& settings) {
  const auto rows = [&](size_t input) {
    const Value x = call.input(input);
    expect_rank(x, 2, 2, "the query, the key or the value");
    pin_extent(x, 1, x.extent(1).fix(), "the query, the key or the value");
    return reshape(x, ir::joined(Shape{1}, x.shape()));
  };
  std::vector<Value> operands;
  if (call.optional_input(kKey)) {
    operands = {split_heads(rows(kQuery), settings.heads, "the query"),
                split_heads(rows(kKey), settings.key_heads, "the key"),
                split_heads(rows(settings.values ? kValue : kKey), settings.key_heads, "the value")};
  } else {
    operands = split_packed_heads(rows(kQuery), settings.heads, settings.key_heads);
  }
  for (const size_t i : {0U, 1U}) {
    if (const auto weight = call.optional_input(kQueryNorm + i))
      operands[i] = rms_normalized(operands[i], *weight, settings.epsilon);
  }
  const Attention tokens = Attention::of(operands[0], operands[1], operands[2]);
  if (tokens.keys != tokens.queries || tokens.value_features != tokens.features)
    fail("each query needs a key and a value of its width");
  if (settings.value_features > tokens.features) fail("v_head_size is greater than a key");
  return tokens;
}

Rotation rotation_of(Call& call, const Settings& settings, const RaggedBatch& batch, int64_t features) {
  if (!settings.rotary) return {};
  const auto position = [&batch](const Index& i) { return as_int32(batch.position_of(i[2])); };
  const Value cosines = call.input(kCosines);
  return rotation_from(call, cosines, call.input(kSines), position, features, settings.interleaved,
                       settings.rotary_offset);
}

void set_scores(Call& call, const Settings& settings, const RaggedBatch& batch, const Pages& pages,
                Attention& attention) {
  attention.score = [&](const Index& i, const Expr& dot) {
    return select(pages.is_mapped(batch.owner_of(i[0]), i[3]),
                  soft_cap(dot * attention.scale_or_default(settings.scale), settings.cap),
                  minus_infinity(attention.type));
  };
  attention.zero_masked_rows = true;
  const auto after = [&](const Size& tile, const Size& place) {
    return batch.position_of(batch.token_at(tile, place)) + 1;
  };
  attention.end_key = [&, after](const Size& tile, const Size& place) {
    return when(batch.is_used(tile),
                as_int32(settings.causal ? after(tile, place) : batch.length_of(batch.owner_of(tile))));
  };
  if (settings.window > 0) {
    attention.first_key = [&, after](const Size& tile, const Size& place) {
      return when(batch.is_used(tile),
                  as_int32(max(after(tile, place) - std::min(settings.window, ir::kMaxElements), 0)));
    };
  }
  if (const auto sink = call.optional_input(kSink)) {
    expect_shape(*sink, {attention.heads}, "head_sink");
    attention.sink = [sink](const Size& head) { return sink->at({head}); };
  }
}

Outputs lower(Call& call, const Settings& settings) {
  const Attention tokens = tokens_of(call, settings);
  const Value key_cache = call.input(kKeyCache);
  const Value table = call.input(kBlockTable);
  expect_rank(key_cache, 4, 4, "key_cache");
  expect_shape(table, {call.input(kPasts).extent(0), table.extent(-1)}, "block_table");
  const int64_t block = key_cache.extent(1).fix();
  const Size longest = table.extent(1) * block;
  if (block == 0 || (longest == 0 && tokens.queries != 0)) fail("block_table has no room for a token");
  const int64_t tile_length = std::max(kLinesInTile * settings.key_heads / settings.heads, kFewestInTile);
  const RaggedBatch batch(call, call.input(kStarts), call.input(kPasts), tokens.queries, longest, tile_length);
  const Pages pages(call, batch, key_cache, block);
  const Rotation rotate = rotation_of(call, settings, batch, tokens.features);

  Outputs outputs;
  const auto cached = [&](size_t input, const CacheCoding& coding, const Element& rows) {
    const Value cache = call.input(input);
    const Shape shape{key_cache.extent(0), block, tokens.key_heads, coding.width(tokens.features)};
    expect_shape(cache, shape, "a cache");
    for (size_t axis = 1; axis < shape.size(); ++axis) pin_extent(cache, axis, shape[axis].fix(), "a cache");
    const Value written =
        pages.write(cache, tokens.queries, coding.encode(call, tokens.key_heads, tokens.features, rows));
    outputs.push_back(reshape(written, cache.shape()));
    return coding.decode(call, tokens.key_heads, tokens.features, pages.read(written));
  };
  Attention attention = tokens;
  attention.batch = batch.tiles()[0];
  attention.queries = batch.tiles()[1];
  attention.keys = longest;
  if (settings.value_features > 0) attention.value_features = settings.value_features;
  attention.query = [&, query = rotate(tokens.query)](const Index& i) {
    return query({0, i[1], batch.token_at(i[0], i[2]), i[3]});
  };
  attention.key = cached(kKeyCache, settings.keys, rotate(tokens.key));
  attention.value = settings.values ? cached(kValueCache, *settings.values, tokens.value) : attention.key;
  set_scores(call, settings, batch, pages, attention);

  const Value tiled = attention.output();
  const int64_t width = attention.value_features;
  outputs.insert(outputs.begin(), map(like(tiled, {tokens.queries, tokens.heads * width}), [&](const Index& i) {
                   const Index place = batch.place_of(i[0]);
                   return tiled.at({place[0], i[1] / width, place[1], i[1] % width});
                 }));
  return outputs;
}

Lowering PagedAttention(Attributes& attributes) {
  const bool is_latent = attributes.one_of("kv_cache_layout", {"SEPARATE", "LATENT"}) == "LATENT";
  if (attributes.has_input(kValueCache) == is_latent)
    decline("there must be a value_cache, unless the layout is LATENT");
  if (is_latent) {
    // They describe the cache that is not there.
    attributes.ignore("v_quant_type");
    attributes.ignore("v_cache_dtype");
  }
  const Settings settings{
      .heads = attributes.required<int64_t>("num_heads"),
      .key_heads = attributes.required<int64_t>("kv_num_heads"),
      .value_features = attributes.get("v_head_size", 0),
      .window = attributes.get("local_window_size", -1),
      .rotary_offset = attributes.get("rotary_offset", 0),
      .scale = attributes.get("scale", 0.0F),
      .cap = attributes.get("softcap", 0.0F),
      .epsilon = attributes.get("qk_norm_epsilon", 1e-6F),
      .causal = attributes.flag("is_causal", true),
      .rotary = attributes.get("do_rotary", 0) == 1,
      .interleaved = attributes.get("rotary_interleaved", 0) == 1,
      .keys = coding_of(attributes, "k", kKeyCache, kKeyScale),
      .values = is_latent ? std::nullopt : std::optional(coding_of(attributes, "v", kValueCache, kValueScale))};
  if (settings.heads < 1 || settings.key_heads < 1) decline("the numbers of heads must be positive");
  if (settings.value_features < 0 || settings.rotary_offset < 0)
    decline("v_head_size and rotary_offset must not be negative");
  if (settings.window == 0) decline("a window must hold a key");
  if (is_latent && (!attributes.has_input(kKey) || attributes.has_input(kValue) || attributes.has_input(kValueScale))) {
    decline("a latent cache takes a key, and no value or v_scale");
  }
  if (!is_latent && settings.value_features != 0) decline("v_head_size needs a latent cache");
  return [settings](Call& call) { return lower(call, settings); };
}

}  // namespace

std::vector<Operator> paged_attention_operators() {
  constexpr ir::TypeSet kTypes = kFloats | ir::TypeSet{DType::kF8E4M3FN};
  return {{"PagedAttention", Since(1), kInputCount, kTypes, PagedAttention, ir::Role::kOther, kMicrosoft}};
}

}  // namespace ortvk::ops
