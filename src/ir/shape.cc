#include "ir/shape.h"

#include <algorithm>

#include "ir/polynomial.h"

namespace ortvk::ir {

Size product(std::span<const Size> extents) {
  Size result = 1;
  for (const Size& extent : extents) result *= extent;
  return result;
}

Index axes_over(std::span<const Size> extents, size_t first) {
  Index axes;
  for (const Size& extent : extents) axes.push_back(Size::axis(first++, extent));
  return axes;
}

Size flatten(std::span<const Size> index, std::span<const Size> shape) {
  Size position;
  for (size_t i = 0; i < shape.size(); ++i) position = recombine(position * shape[i] + index[i]);
  return position;
}

Index unflatten(const Size& position, std::span<const Size> shape) {
  Index index(shape.size());
  const auto outermost = static_cast<size_t>(
      std::find_if(shape.begin(), shape.end(), [](const Size& extent) { return !extent.is(1); }) - shape.begin());
  Size rest = position;
  for (size_t i = shape.size(); i-- > outermost;) {
    index[i] = i == outermost ? rest : rest % shape[i];
    if (i != outermost) rest = rest / shape[i];
  }
  return index;
}

Index reindex(std::span<const Size> index, std::span<const Size> from, std::span<const Size> to) {
  Index result;
  while (!to.empty()) {
    // The shortest runs of leading axes that hold the same number of elements; failing that, all that are left.
    size_t taken = from.size();
    size_t given = to.size();
    for (size_t j = 1; j < given; ++j) {
      const Size elements = product(to.first(j));
      for (size_t i = 0; i <= from.size() && given != j; ++i) {
        if (!same(product(from.first(i)), elements)) continue;
        taken = i;
        given = j;
      }
    }
    const Index part = unflatten(flatten(index.first(taken), from.first(taken)), to.first(given));
    result.insert(result.end(), part.begin(), part.end());
    index = index.subspan(taken);
    from = from.subspan(taken);
    to = to.subspan(given);
  }
  return result;
}

Shape permuted(std::span<const Size> sizes, std::span<const size_t> order) {
  Shape result;
  for (const size_t axis : order) result.push_back(sizes[axis]);
  return result;
}

Shape unpermuted(std::span<const Size> sizes, std::span<const size_t> order) {
  Shape result(order.size());
  for (size_t i = 0; i < order.size(); ++i) result[order[i]] = sizes[i];
  return result;
}

Shape joined(std::span<const Size> first, std::span<const Size> second) {
  Shape result(first.begin(), first.end());
  result.insert(result.end(), second.begin(), second.end());
  return result;
}

bool same(std::span<const Size> a, std::span<const Size> b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](const Size& x, const Size& y) { return same(x, y); });
}

bool is_static(std::span<const Size> shape) {
  return std::all_of(shape.begin(), shape.end(), [](const Size& extent) { return extent.is_constant(); });
}

}  // namespace ortvk::ir
