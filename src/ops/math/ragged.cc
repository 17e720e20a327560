#include "ops/math/ragged.h"

#include <utility>

#include "ops/math/ordering.h"

namespace ortvk::ops {
namespace {

/// With no more tokens than this for each sequence, most of a tile would be padding.
constexpr int64_t kFewTokens = 2;

/// For each item, the last of the sequences that starts at it or before.
Value find_owners(const Value& starts, const Size& sequences, const Size& items) {
  return reduce(
      {starts.graph(), DType::kI32, {items}}, Reduction::kMax, {sequences},
      [&](const Index& i, const Index& k) { return select(starts.at(k) <= as_int32(i[0]), as_int32(k[0]), 0); });
}

const Value& checked(const Value& starts, const Value& pasts, const Size& tokens) {
  expect_rank(pasts, 1, 1, "past_seqlens");
  expect_shape(starts, {pasts.extent(0) + 1}, "cumulative_sequence_length");
  if (pasts.extent(0) == 0 && tokens != 0) fail("there are tokens, but no sequence");
  return starts;
}

}  // namespace

RaggedBatch::RaggedBatch(Call& call, const Value& starts, const Value& pasts, Size tokens, Size longest,
                         int64_t tile_length)
    : starts_(checked(starts, pasts, tokens)),
      pasts_(pasts),
      tokens_(std::move(tokens)),
      longest_(std::move(longest)),
      sequences_(find_owners(starts, pasts.extent(0), tokens_)),
      positions_(find_positions(call)),
      tiles_{tokens_, 1} {
  const Size& batch = pasts.extent(0);
  if (tokens_ <= batch * kFewTokens) return;
  tiles_ = {(tokens_ + batch * (tile_length - 1)) / tile_length, tile_length};
  const Value first_tiles = scan(like(pasts), Reduction::kSum, {.exclusive = true},
                                 [&](const Index& i) { return (count_of(i[0]) + (tile_length - 1)) / tile_length; });
  groups_ = {first_tiles, find_owners(first_tiles, batch, tiles_[0])};
}

Value RaggedBatch::find_positions(Call& call) const {
  return map(like(sequences_), [&](const Index& i) {
    const Size sequence = sequence_of(i[0]);
    const Expr token = as_int32(i[0]);
    const Expr start = starts_.at({sequence});
    const Expr end = starts_.at({sequence + 1});
    const Expr past = pasts_.at({sequence});
    const Expr is_held = call.require((start >= 0) & (start <= token) & (token < end) & (end <= as_int32(tokens_)),
                                      "cumulative_sequence_length must rise from 0 to the number of tokens");
    const Expr fits = call.require(~is_held | ((past >= 0) & (past <= as_int32(longest_) - (end - start))),
                                   "past_seqlens is negative, or gives a length beyond the block table");
    return select(is_held & fits, past + token - start, 0);
  });
}

// These two are clamped, so that bad lengths read nothing out of range before the run fails.
Expr RaggedBatch::start_of(const Size& sequence) const { return clamp(starts_.at({sequence}), 0, as_int32(tokens_)); }
Expr RaggedBatch::count_of(const Size& sequence) const {
  return maximum(start_of(sequence + 1) - start_of(sequence), 0);
}

Size RaggedBatch::sequence_of(const Size& token) const { return number_at(sequences_, {token}); }
Size RaggedBatch::position_of(const Size& token) const { return number_at(positions_, {token}); }
Size RaggedBatch::length_of(const Size& sequence) const {
  return to_size(clamp(pasts_.at({sequence}) + count_of(sequence), 0, as_int32(longest_)));
}

Size RaggedBatch::owner_of(const Size& tile) const { return number_at(groups_ ? groups_->owners : sequences_, {tile}); }

Expr RaggedBatch::offset_of(const Size& tile) const {
  return groups_ ? (as_int32(tile) - groups_->first_tiles.at({owner_of(tile)})) * as_int32(tiles_[1]) : Expr(0);
}

Expr RaggedBatch::is_used(const Size& tile) const {
  return groups_ ? offset_of(tile) < count_of(owner_of(tile)) : ir::boolean(true);
}

Size RaggedBatch::token_at(const Size& tile, const Size& place) const {
  if (!groups_) return tile;
  const Size sequence = owner_of(tile);
  return to_size(maximum(start_of(sequence) + minimum(offset_of(tile) + as_int32(place), count_of(sequence) - 1), 0));
}

Index RaggedBatch::place_of(const Size& token) const {
  if (!groups_) return {token, 0};
  const Size sequence = sequence_of(token);
  const Expr offset = maximum(as_int32(token) - start_of(sequence), 0);
  const Expr tile = groups_->first_tiles.at({sequence}) + offset / as_int32(tiles_[1]);
  return {to_size(minimum(tile, as_int32(tiles_[0] - 1))),
          to_size(offset - offset / as_int32(tiles_[1]) * as_int32(tiles_[1]))};
}

}  // namespace ortvk::ops
