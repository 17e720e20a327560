// Which experts each token of a mixture goes to. It is all computed on the device, so no size depends on it.
#pragma once

#include <cstdint>
#include <optional>

#include "ops/value.h"

namespace ortvk::ops {

/// The rows that the experts' products compute: one for each token and choice, in two axes.
///
/// A few tokens keep their order, and each row reads its own expert's weights. Many are grouped into tiles of one
/// expert each, which are matrix products. An expert's last tile is padded, and there is room for the most tiles that
/// can arise.
class Routing {
 public:
  /// `logits` is [tokens, experts].
  Routing(const Value& logits, int64_t choices);

  /// [tokens, choices]: the experts, the likeliest first.
  [[nodiscard]] const Value& chosen() const { return chosen_; }
  [[nodiscard]] const Shape& rows() const { return rows_; }
  // These two take an index that starts with a row's.
  [[nodiscard]] Size token(const Index& row) const;
  [[nodiscard]] Size expert(const Index& row) const;
  [[nodiscard]] Index row_of(const Size& token, const Size& choice) const;

 private:
  struct Groups {
    Value places;   ///< Of each token and choice, among the rows.
    Value tokens;   ///< Of each row.
    Value experts;  ///< Of each tile.
  };

  [[nodiscard]] Groups group(int64_t experts) const;

  Value chosen_;
  Shape rows_;
  std::optional<Groups> groups_;
};

}  // namespace ortvk::ops
