// Recognises the weights that a projection can stream.
#pragma once

#include <cstdint>
#include <optional>

#include "ir/graph.h"

namespace ortvk::ir {

/// Up to this many rows, a product is bound by reading its weights.
inline constexpr int64_t kMostProjectedRows = 4;

/// A weight is `(code - zero) * scale`, where the codes are a matrix of [columns, pitch]. A float is its own code.
struct StreamedWeight {
  ValueId codes = 0;
  DType type = DType::kF32;  ///< Of the codes.
  int64_t pitch = 0;
  int64_t width = 0;  ///< The codes in one load, which share their zero and their scale.
  Expr zero;          ///< Undefined for floats, as is the scale.
  Expr scale;

  [[nodiscard]] bool has_format_of(const StreamedWeight& other) const {
    return type == other.type && pitch == other.pitch && width == other.width;
  }
};

/// `weight` is an expression of a node whose last axis counts the columns and whose next one runs over `depth`.
std::optional<StreamedWeight> find_streamed(const Graph& graph, const Node& node, const Expr& weight,
                                            const Size& depth);

/// The node's product as a projection, if it has that form.
std::optional<Projection> as_projection(const Graph& graph, const Node& node);

}  // namespace ortvk::ir
