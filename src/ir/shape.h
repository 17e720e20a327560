// Shapes, and the coordinates of an element in one.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "ir/size.h"

namespace ortvk::ir {

using Shape = std::vector<Size>;
/// One coordinate an axis.
using Index = std::vector<Size>;

Size product(std::span<const Size> extents);

/// The loop axes `first`, `first + 1`, ... over `extents`.
Index axes_over(std::span<const Size> extents, size_t first = 0);

/// The position of an element in row-major order, and back.
Size flatten(std::span<const Size> index, std::span<const Size> shape);
Index unflatten(const Size& position, std::span<const Size> shape);

/// The coordinates in `to` of the element at `index` in `from`. Axes that the two shapes share keep plain coordinates.
Index reindex(std::span<const Size> index, std::span<const Size> from, std::span<const Size> to);

/// `sizes[order[0]]`, `sizes[order[1]]`, ...
Shape permuted(std::span<const Size> sizes, std::span<const size_t> order);
/// The inverse of `permuted`.
Shape unpermuted(std::span<const Size> sizes, std::span<const size_t> order);
Shape joined(std::span<const Size> first, std::span<const Size> second);

bool same(std::span<const Size> a, std::span<const Size> b);
bool is_static(std::span<const Size> shape);

/// With the current run's values, for error messages.
std::string to_string(const Shape& shape);

}  // namespace ortvk::ir
