// Rotary position embedding, in the standard's form and in ONNX Runtime's.

#include <algorithm>

#include "ops/math/attention.h"
#include "ops/operator.h"

namespace ortvk::ops {
namespace {

struct Settings {
  explicit Settings(Attributes& attributes)
      : heads(attributes.get("num_heads", 0)),
        width(attributes.get("rotary_embedding_dim", 0)),
        interleaved(attributes.flag("interleaved")) {}

  int64_t heads;
  int64_t width;  ///< Zero for a whole head.
  bool interleaved;
};

/// A cache's element at [batch, head, token, pair].
using Lookup = std::function<Expr(const Value& cache, const Index&)>;

/// `x` is [batch, heads, tokens, features], or [batch, tokens, heads * features].
Value rotate(const Value& x, const Value& cosines, const Value& sines, const Settings& settings, const Lookup& lookup) {
  const bool merged = x.rank() == 3;
  const Value split = merged ? split_heads(x, settings.heads, "the input") : x;
  const int64_t features = split.extent(3).fix();
  pin_extent(split, 3, features, "the input");
  const int64_t width = settings.width == 0 ? features : settings.width;
  if (width < 0 || width > features || width % 2 != 0)
    fail("the rotated features must be even in number and fit a head");
  expect_shape(sines, cosines.shape(), "sin_cache");
  if (cosines.extent(-1) != width / 2 && cosines.extent(-1) != features / 2) {
    fail("the caches must have one element for each pair of features");
  }
  const Rotation rotation{width, settings.interleaved, [&](const Index& i) { return lookup(cosines, i); },
                          [&](const Index& i) { return lookup(sines, i); }};
  const Element turned = rotation(elements_of(split));
  if (!merged) return map(like(split, with(split.shape(), 3, features)), turned);
  const Value y = map(like(x, {x.extent(0), x.extent(1), settings.heads, features}),
                      [&](const Index& i) { return turned({i[0], i[2], i[1], i[3]}); });
  return reshape(y, x.shape());
}

Shape tokens_of(const Value& x) {
  expect_rank(x, 3, 4, "the input");
  return {x.extent(0), x.extent(-2)};
}

Expr at_position(Call& call, const Value& cache, const Expr& position, const Size& pair) {
  expect_rank(cache, 2, 2, "a cache that positions index");
  const Expr valid =
      call.require((position >= 0) & (position < value_of(cache.extent(0))), "a position is outside the caches");
  return when(valid, cache.at({to_size(position), pair}));
}

Lowering StandardRotaryEmbedding(Attributes& attributes) {
  return [settings = Settings(attributes)](Call& call) {
    const Shape tokens = tokens_of(call.input(0));
    const auto positions = call.optional_input(3);
    return rotate(call.input(0), call.input(1), call.input(2), settings, [&](const Value& cache, const Index& i) {
      if (positions) return at_position(call, cache, positions->broadcast_at({i[0], i[2]}, tokens), i[3]);
      expect_rank(cache, 3, 3, "a cache without positions");
      return cache.broadcast_at({i[0], i[2], i[3]}, ir::joined(tokens, Shape{cache.extent(2)}));
    });
  };
}

Lowering RotaryEmbedding(Attributes& attributes) {
  attributes.ignore("scale");               // No implementation applies it: the caches hold any scaling.
  attributes.ignore("is_packed_batching");  // It only allows more tokens than the caches have rows, as we always do.
  return [given = Settings(attributes)](Call& call) {
    const Value x = call.input(0);
    const Value positions = call.input(1);
    const Value cosines = call.input(2);
    const Shape tokens = tokens_of(x);
    Settings settings = given;
    if (x.rank() == 3 && settings.heads == 0) settings.heads = (x.extent(2) / (cosines.extent(-1) * 2)).fix();
    // A single position is that of the first token.
    const bool is_offset = positions.rank() < 2;
    return rotate(x, cosines, call.input(3), settings, [&](const Value& cache, const Index& i) {
      const Expr position =
          is_offset ? positions.only() + value_of(i[2]) : positions.broadcast_at({i[0], i[2]}, tokens);
      return at_position(call, cache, position, i[3]);
    });
  };
}

/// Each pair of features takes its position from one of three streams: time, height and width.
Lowering MRotaryEmbedding(Attributes& attributes) {
  attributes.ignore("is_packed_batching");  // As above.
  const auto sections = attributes.required<Ints>("mrope_section");
  const int64_t layout = attributes.get("mrope_layout", 0);
  const auto is_count = [](int64_t count) { return count >= 0 && count <= ir::kMaxElements / 4; };
  if (sections.size() != 3 || !std::ranges::all_of(sections, is_count)) decline("mrope_section must be three counts");
  if (layout != 0 && layout != 1) decline("mrope_layout must be 0 or 1");
  return [=, settings = Settings(attributes), scale = attributes.get("scale", 1.0F)](Call& call) {
    const Value x = call.input(0);
    const Value positions = call.input(1);
    const Value cosines = call.input(2);
    expect_shape(positions, ir::joined(Shape{3}, tokens_of(x)), "position_ids");
    const Size head = x.rank() == 3 ? x.extent(2) / std::max<int64_t>(settings.heads, 1) : x.extent(3);
    if ((settings.width == 0 ? head : Size(settings.width)) != 2 * (sections[0] + sections[1] + sections[2])) {
      fail("mrope_section must add up to half of the rotated features");
    }
    return rotate(x, cosines, call.input(3), settings, [&](const Value& cache, const Index& i) {
      const Size& pair = i[3];
      const auto is_from = [&](size_t stream) {
        if (layout == 1) return equals(pair % 3, stream) & below(pair, 3 * sections[stream]);
        return ~below(pair, sections[0] + (stream == 2 ? sections[1] : 0));
      };
      const auto of = [&](int stream) { return positions.at({stream, i[0], i[2]}); };
      return at_position(call, cache, select(is_from(2), of(2), select(is_from(1), of(1), of(0))), pair) * scale;
    });
  };
}

}  // namespace

std::vector<Operator> rotary_operators() {
  return {
      {"MRotaryEmbedding", Since(1), 4, kFloats, MRotaryEmbedding, ir::Role::kOther, kMicrosoft},
      {"RotaryEmbedding", Since(23), 4, kFloats, StandardRotaryEmbedding},
      {"RotaryEmbedding", Since(1), 4, kFloats, RotaryEmbedding, ir::Role::kOther, kMicrosoft},
  };
}

}  // namespace ortvk::ops
