// The elements of a resized tensor, once it is known what happens to each axis.
#pragma once

#include <span>
#include <string>

#include "ops/attributes.h"
#include "ops/math/interpolation.h"

namespace ortvk::ops {

struct ResizeSettings {
  std::string mode;
  std::string coordinates = "asymmetric";
  std::string rounding;  ///< Empty before opset 11: down where an axis grows and up where it shrinks.
  std::string aspect = "stretch";
  Ints axes;
  float cubic_slope = 0;
  float outside_value = 0;
  bool exclude_outside = false;
  bool antialias = false;

  [[nodiscard]] bool crops() const { return coordinates == "tf_crop_and_resize"; }
  /// The type of scales and coordinates.
  [[nodiscard]] DType real(const Value& x) const { return mode == "nearest" ? DType::kF32 : real_type(x.type()); }
};

/// What happens to one axis.
struct Stretch {
  size_t axis = 0;
  Size input;
  Size output;
  Expr scale;
  Expr start = 0;  ///< The part that is cropped, as fractions of the input.
  Expr end = 1;
};

/// A length rounded down. One that no tensor can have is an error.
Size to_extent(const Expr& length);

/// The scale if it is a whole number on every run, else 0.
int64_t whole_factor(const Expr& scale);

/// Axes without a stretch stay as they are.
Value resample(const Value& x, std::span<const Stretch> stretches, const ResizeSettings& settings);

}  // namespace ortvk::ops
