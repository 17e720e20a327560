// What the attention operators share: heads, caches, rotary embedding and the attention itself.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "ops/value.h"

namespace ortvk::ops {

/// [batch, length, heads * features] as [batch, heads, length, features], and back.
Value split_heads(const Value& x, int64_t heads, const char* what);
Value merge_heads(const Value& x);
/// The query, the key and the value, split into heads, where they come side by side in one tensor.
std::vector<Value> split_packed_heads(const Value& x, int64_t heads, int64_t key_heads);

/// Fails unless the axis has this extent, which from then on is a constant if `x` is an input. Loads can then be wide.
void pin_extent(const Value& x, size_t axis, int64_t extent, const char* what);

Element elements_of(const Value& x);
Expr minus_infinity(DType type);
/// `cap * tanh(x / cap)`, or `x` if the cap is not positive.
Expr soft_cap(const Expr& x, float cap);

/// New places on one axis of a tensor. The members are those of `ir::Append`.
struct Appendix {
  size_t axis = 0;
  Size count;
  Element first;
  Element fresh;
  bool clears = false;
  Size used;
  bool scattered = false;
};
/// `past` may be shorter than the result along the axis, or absent. What it lacks is zero.
Value append(const Result& result, const std::optional<Value>& past, const Appendix& appendix);

/// Turns `width` features in pairs: neighbours if `interleaved`, else one from each half.
struct Rotation {
  int64_t width = 0;
  bool interleaved = false;
  /// Of the angle, at an index of the tensor whose last coordinate is the pair's number.
  Element cosine;
  Element sine;
  int64_t offset = 0;  ///< The features before this one are left alone.

  [[nodiscard]] Element operator()(Element x) const;
};

class Call;

/// The rotation that tables of [positions, pairs] give, within a head of `features`. `position` takes an index of the
/// tensor, and one outside the tables fails the run.
Rotation rotation_from(Call& call, const Value& cosines, const Value& sines, const Element& position, int64_t features,
                       bool interleaved, int64_t offset = 0);

/// Each run of `heads / key_heads` query heads shares one head of keys and values.
struct Attention {
  ir::Graph& graph;
  DType type;
  Size batch;
  int64_t heads = 1;
  int64_t key_heads = 1;
  Size queries;
  Size keys;
  int64_t features = 0;
  int64_t value_features = 0;
  /// At [batch, head, place, feature].
  Element query;
  Element key;
  Element value;
  /// At [batch, head, query, key], given the dot product.
  Finish score;
  /// The keys that a query sees, if not all. Both lie in [0, keys] and never fall from one query to the next.
  std::function<Expr(const Size& batch, const Size& query)> first_key;
  std::function<Expr(const Size& batch, const Size& query)> end_key;
  /// The score of a further key whose value is zero, if there is one.
  std::function<Expr(const Size& head)> sink;
  bool zero_masked_rows = false;  ///< Whether a query that sees no key gives zeros instead of NaN.

  /// Takes all sizes and operands from tensors of [batch, heads, length, features], and checks that they agree.
  static Attention of(const Value& query, const Value& key, const Value& value);

  /// What multiplies the dot products: `scale`, unless that is zero.
  [[nodiscard]] double scale_or_default(float scale) const;

  /// [batch, heads, queries, value features].
  [[nodiscard]] Value output() const;
  // These are [batch, heads, queries, keys], for the operators that have such an output.
  [[nodiscard]] Value dots(const Finish& finish) const;
  /// The score where the query sees the key, and `hidden` elsewhere.
  [[nodiscard]] Value scores(const Expr& hidden) const;
  [[nodiscard]] Value weights() const;
};

}  // namespace ortvk::ops
