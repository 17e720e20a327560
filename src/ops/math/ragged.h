// A batch whose sequences lie end to end, without padding. Their lengths are read on the device, so no size depends on
// them.
#pragma once

#include <cstdint>
#include <optional>

#include "ops/operator.h"

namespace ortvk::ops {

/// The tokens are dealt into tiles, each of one sequence. When most sequences bring one token, so does a tile.
/// Otherwise a sequence's last tile repeats its last token, and there is room for the most tiles that can arise.
class RaggedBatch {
 public:
  /// `starts` has each sequence's first token and then the end of the last, and `pasts` how many tokens each had
  /// before. A run fails if they do not fit `tokens`, or make a sequence longer than `longest`.
  RaggedBatch(Call& call, const Value& starts, const Value& pasts, Size tokens, Size longest, int64_t tile_length);

  [[nodiscard]] Size sequence_of(const Size& token) const;
  /// Within its sequence, whose past counts.
  [[nodiscard]] Size position_of(const Size& token) const;
  /// With its past.
  [[nodiscard]] Size length_of(const Size& sequence) const;

  [[nodiscard]] const Shape& tiles() const { return tiles_; }
  [[nodiscard]] Size owner_of(const Size& tile) const;
  [[nodiscard]] Expr is_used(const Size& tile) const;
  [[nodiscard]] Size token_at(const Size& tile, const Size& place) const;
  /// The tile and the place in it.
  [[nodiscard]] Index place_of(const Size& token) const;

 private:
  struct Groups {
    Value first_tiles;  ///< Of each sequence.
    Value owners;       ///< Of each tile.
  };

  [[nodiscard]] Expr start_of(const Size& sequence) const;
  [[nodiscard]] Expr count_of(const Size& sequence) const;
  /// How many of the tile's sequence's tokens come before it.
  [[nodiscard]] Expr offset_of(const Size& tile) const;
  [[nodiscard]] Value find_positions(Call& call) const;

  Value starts_;
  Value pasts_;
  Size tokens_;
  Size longest_;
  Value sequences_;
  Value positions_;
  Shape tiles_;
  std::optional<Groups> groups_;
};

}  // namespace ortvk::ops
