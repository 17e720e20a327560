// Conversions between float32 and the 8-bit floats, which an expression sees as bytes.
#pragma once

#include <string>

#include "ops/attributes.h"
#include "ops/value.h"

namespace ortvk::ops {

/// An element of a tensor of `type` as a number: an 8-bit float becomes a float32, and others stay as they are.
Expr decoded(const Expr& element, DType type);

/// How a node narrows to an 8-bit float.
class Float8Rounding {
 public:
  Float8Rounding() = default;
  explicit Float8Rounding(Attributes& attributes);

  /// The byte of a float32.
  [[nodiscard]] Expr encode(const Expr& x, DType type) const;

 private:
  [[nodiscard]] Expr encode_power_of_two(const Expr& x) const;

  bool saturate_ = true;
  std::string mode_;  ///< For float8e8m0. The others take the nearest value, and the even one of two.
};

}  // namespace ortvk::ops
