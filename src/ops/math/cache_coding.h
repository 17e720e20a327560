// How a KV cache stores its keys or its values: as they are, or quantised with a scale and no zero point.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "ops/operator.h"

namespace ortvk::ops {

class CacheCoding {
 public:
  /// `prefix` begins the attribute's name. `type` is the cache's, and each element of a uint8 cache holds two codes.
  CacheCoding(Attributes& attributes, const std::string& prefix, DType type, size_t scale_input);

  [[nodiscard]] bool is_quantized() const { return granularity_ != "NONE"; }
  [[nodiscard]] DType type() const { return type_; }
  /// The bits of a code, or 0 if it is not quantised.
  [[nodiscard]] int64_t code_bits() const;
  /// The elements that hold so many features.
  [[nodiscard]] int64_t width(int64_t features) const { return code_bits() == 4 ? (features + 1) / 2 : features; }

  // The elements are at [batch, head, place, feature].
  [[nodiscard]] Element encode(Call& call, int64_t heads, int64_t features, const Element& real) const;
  [[nodiscard]] Element decode(Call& call, int64_t heads, int64_t features, const Element& stored) const;

 private:
  [[nodiscard]] Element scales(Call& call, int64_t heads, int64_t features) const;

  std::string granularity_;
  DType type_;
  size_t scale_input_;
};

}  // namespace ortvk::ops
