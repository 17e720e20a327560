// Operators that pick some of their input, so that the size of their result depends on its elements.
#include <array>

#include "ops/math/ordering.h"

namespace ortvk::ops {
namespace {

/// `sizes[which]`, as an int64.
Expr pick(const Index& sizes, const Size& which) {
  Expr picked = ir::value_of(0);
  for (size_t i = 0; i < sizes.size(); ++i) picked = select(equals(which, i), value_of(sizes[i]), picked);
  return picked;
}

/// The index of an element whose position is only known on the device. An empty axis must not be divided by.
Index index_at(const Size& position, Shape shape) {
  for (Size& extent : shape) extent = max(extent, 1);
  return ir::unflatten(position, shape);
}

Lowering NonZero(Attributes& /*attributes*/) {
  return [](Call& call) {
    const Value x = call.input(0);
    const Value flat = reshape(x, {x.count()});
    const Value found =
        select_where(call, x.count(), [&](const Size& i) { return cast(flat.at({i}), DType::kBool); }).numbers;
    return map({call.graph(), DType::kI64, {x.rank(), found.extent(0)}},
               [&](const Index& i) { return pick(index_at(number_at(found, {i[1]}), x.shape()), i[0]); });
  };
}

Lowering Compress(Attributes& attributes) {
  return [named_axis = attributes.find<int64_t>("axis")](Call& call) {
    const Value x = named_axis ? call.input(0) : reshape(call.input(0), {call.input(0).count()});
    const Value condition = call.input(1);
    const size_t axis = normalize_axis(named_axis.value_or(0), x.rank());
    expect_rank(condition, 1, 1, "'condition'");
    const Size items = min(condition.extent(0), x.shape()[axis]);
    const Value found = select_where(call, items, [&](const Size& i) { return condition.at({i}); }).numbers;
    return map(like(x, with(x.shape(), axis, found.extent(0))),
               [&](const Index& i) { return x.at(with(i, axis, number_at(found, {i[axis]}))); });
  };
}

/// Boxes are held as the two low coordinates and then the two high ones.
using Box = std::array<Expr, 4>;

Expr overlaps(const Box& a, const Box& b, const Expr& threshold) {
  const auto shared = [&](size_t axis) { return minimum(a[axis + 2], b[axis + 2]) - maximum(a[axis], b[axis]); };
  const auto area = [](const Box& box) { return (box[2] - box[0]) * (box[3] - box[1]); };
  const Expr intersection = shared(0) * shared(1);
  // Rounding must not take the ratio past 1, as a threshold of 1 keeps even equal boxes.
  const Expr ratio = minimum(intersection / (area(a) + area(b) - intersection), 1);
  return (shared(0) > 0) & (shared(1) > 0) & (ratio > threshold);
}

/// The boxes in the `order` of each class, as [batch, class, rank, 4].
Value ranked_boxes(const Value& boxes, const Value& order, bool centred) {
  return map(like(boxes, ir::joined(order.shape(), Shape{4})), [&](const Index& i) {
    const Size box = number_at(order, part(i, 0, 3));
    const Expr first = boxes.at({i[0], box, i[3] % 2});
    const Expr second = boxes.at({i[0], box, i[3] % 2 + 2});
    const Expr is_low = below(i[3], 2);
    return centred ? first + second * select(is_low, cast(-0.5, first.type()), 0.5)
                   : select(is_low, minimum(first, second), maximum(first, second));
  });
}

Lowering NonMaxSuppression(Attributes& attributes) {
  const int64_t centred = attributes.get("center_point_box", 0);
  if (centred != 0 && centred != 1) decline("center_point_box must be 0 or 1");
  return [=](Call& call) {
    ir::Graph& graph = call.graph();
    const Value boxes = call.input(0);
    const Value scores = call.input(1);
    expect_rank(scores, 3, 3, "'scores'");
    const Shape& shape = scores.shape();
    expect_shape(boxes, {shape[0], shape[2], 4}, "'boxes'");
    const auto scalar = [&](size_t i) {
      const std::optional<Value> value = call.optional_input(i);
      return value && value->count() != 0 ? std::optional(value->only()) : std::nullopt;
    };
    const Expr threshold = scalar(3).value_or(cast(0, DType::kF32));
    const Expr limit =
        select(call.require((threshold >= 0) & (threshold <= 1), "iou_threshold must be from 0 to 1"),
               cast(clamp(scalar(2).value_or(cast(0, DType::kI64)), 0, ir::kMaxElements), DType::kI32), 0);

    const Value order = sort({graph, DType::kI32, shape}, shape[2], 1, [&](const Index& row, const Index& box) {
      return ~sort_key(scores.at({row[0], row[1], box[0]}));
    });
    const Value ranked = ranked_boxes(boxes, order, centred == 1);
    const auto box_at = [&](const Index& i) {
      Box box;
      for (size_t side = 0; side < box.size(); ++side) box.at(side) = ranked.at({i[0], i[1], i[2], side});
      return box;
    };
    const auto is_eligible = [&](const Index& i) {
      const std::optional<Expr> least = scalar(4);
      return least ? scores.at(with(i, 2, number_at(order, i))) > *least : ir::boolean(true);
    };
    const auto conflict = [&](const Index& a, const Index& b) { return overlaps(box_at(a), box_at(b), threshold); };
    const Value kept = reshape(suppress(graph, shape, is_eligible, conflict, limit), {scores.count()});

    const Selection found = select_where(call, scores.count(), [&](const Size& i) { return kept.at({i}); },
                                         {reshape(order, {scores.count()})});
    return map({graph, DType::kI64, {found.numbers.extent(0), 3}}, [&](const Index& i) {
      const Size position = number_at(found.numbers, {i[0]});
      return pick(with(index_at(position, shape), 2, number_at(found.carried[0], {position})), i[1]);
    });
  };
}

}  // namespace

std::vector<Operator> selection_operators() {
  return {
      {"Compress", Since(9), 2, kAnyType, Compress},
      {"NonMaxSuppression", Since(10), 5, {DType::kF32}, NonMaxSuppression},
      {"NonZero", Since(9), 1, kAnyType, NonZero},
  };
}

}  // namespace ortvk::ops
