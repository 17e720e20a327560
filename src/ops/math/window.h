// The geometry that convolution and pooling share: a window that slides over the spatial axes of [N, C, ...].
#pragma once

#include <string>

#include "ops/operator.h"

namespace ortvk::ops {

/// A window over one input.
struct Window {
  Shape input;  ///< All of these have one entry for each spatial axis.
  Shape kernel;
  Shape output;
  Shape pads_before;
  Shape pads_after;
  Ints strides;
  Ints dilations;

  /// The input's coordinates under tap `tap` of the window at `position`. They may lie in the padding.
  [[nodiscard]] Index source(const Index& position, const Index& tap) const;
  [[nodiscard]] Expr is_inside(const Index& source) const;
};

struct WindowAttributes {
  /// Reads `auto_pad`, `kernel_shape`, `strides`, `dilations`, `pads` and `ceil_mode`.
  explicit WindowAttributes(Attributes& attributes);

  /// Checks the attributes' lengths, and fills in all but the output and the padding that `auto_pad` asks for.
  [[nodiscard]] Window complete(const Shape& input, const Shape& kernel_extents) const;
  [[nodiscard]] Window slide_over(const Shape& input, const Shape& kernel_extents) const;

  std::string auto_pad;
  Ints kernel;
  Ints strides;
  Ints dilations;
  Ints pads;
  bool ceil_mode = false;
};

}  // namespace ortvk::ops
