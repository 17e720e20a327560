// The variant of a reduction in which neighbouring outputs read the same elements, as in a depthwise convolution.
#pragma once

#include <cstdint>
#include <optional>

#include "kernels/kernel.h"

namespace ortvk::kernels {

class WindowReduction {
 public:
  /// Nothing unless the terms are floats from a small window, of which neighbours share some loads. A thread takes
  /// `width` outputs along the innermost axis.
  static std::optional<WindowReduction> find(const Target& target, const ir::Reduce& reduce, int64_t width);

  /// How many neighbours a thread should take, or 0 if so few threads would leave the device idle.
  [[nodiscard]] int neighbours_for(ir::Evaluator& sizes) const;
  [[nodiscard]] bool takes(int neighbours, ir::Evaluator& sizes) const;
  [[nodiscard]] Variant build(int neighbours) const;

 private:
  WindowReduction(const Target& target, ir::Reduce reduce, int64_t width, size_t axis);

  [[nodiscard]] size_t count_loads(int neighbours) const;

  Target target_;
  ir::Reduce reduce_;
  int64_t width_;
  size_t axis_;  ///< Along which the neighbours lie.
  ir::Size elements_;
  int64_t taps_;  ///< In one line of the window.
};

}  // namespace ortvk::kernels
