// Operators that put elements in order.

#include "ops/math/ordering.h"

namespace ortvk::ops {
namespace {

Lowering TopK(Attributes& attributes) {
  attributes.ignore("sorted");  // Without it any order will do.
  const auto fixed_k = attributes.version() < 10 ? std::optional(attributes.required<int64_t>("k")) : std::nullopt;
  return [=, named_axis = attributes.get("axis", -1), largest = attributes.flag("largest", true)](Call& call) {
    const size_t axis = normalize_axis(named_axis, call.input(0).rank());
    const size_t last = call.input(0).rank() - 1;
    const Value x = move_axis(call.input(0), axis, last);
    const Size k = fixed_k ? Size(*fixed_k) : call.size(call.input(1));
    if (k < 0 || k > x.extent(-1)) fail("k must be from 0 to the extent of the axis, but is ", Shape{k});

    const Shape shape = with(x.shape(), last, max(k, 0));
    const auto key = [&](const Index& row, const Index& candidate) {
      const Expr rising = sort_key(x.at(ir::joined(row, Index{candidate[0]})));
      return largest ? ~rising : rising;
    };
    const Value indices = sort({call.graph(), DType::kI64, shape}, x.extent(-1), 1, key,
                               [](const Index&, const Expr& number) { return cast(number, DType::kI64); });
    const Value values =
        map(like(x, shape), [&](const Index& i) { return x.at(with(i, last, to_size(indices.at(i)))); });
    return Outputs{move_axis(values, last, axis), move_axis(indices, last, axis)};
  };
}

/// The rows of a matrix, sorted into groups of equal ones.
struct Groups {
  Value order;   ///< The rows' numbers, sorted.
  Value starts;  ///< Where each group starts in that order.
  Value tally;   ///< For each place in that order, the number of its group plus one.
};

Groups group_rows(Call& call, const Value& rows) {
  const Size& count = rows.extent(0);
  const Size& width = rows.extent(1);
  const auto key = [&](const Size& row, const Size& word) {
    return sort_key(when(below(0, width), rows.at({row, word})));
  };
  const Value order = sort({call.graph(), DType::kI32, {count}}, count, max(width, 1),
                           [&](const Index&, const Index& i) { return key(i[0], i[1]); });
  const Value differs =
      reduce({call.graph(), DType::kBool, {count}}, Reduction::kMax, {width}, [&](const Index& i, const Index& word) {
        return ~equal(key(number_at(order, i), word[0]), key(number_at(order, {max(i[0] - 1, 0)}), word[0]));
      });
  const Selection starts =
      select_where(call, count, [&](const Size& place) { return equals(place, 0) | differs.at({place}); }, {order});
  return {starts.carried[0], starts.numbers, starts.tally};
}

Lowering Unique(Attributes& attributes) {
  return [named_axis = attributes.find<int64_t>("axis"), sorted = attributes.flag("sorted", true)](Call& call) {
    ir::Graph& graph = call.graph();
    const Value x = named_axis ? call.input(0) : reshape(call.input(0), {call.input(0).count()});
    const size_t axis = normalize_axis(named_axis.value_or(0), x.rank());
    const Value slices = move_axis(x, axis, 0);
    const Size& total = slices.extent(0);
    const Groups groups = group_rows(call, reshape(slices, {total, ir::product(part(slices.shape(), 1))}));
    const Size count = groups.starts.extent(0);

    // The sort is stable, so a group starts with its first occurrence.
    const auto first_of = [&](const Size& group) { return groups.order.at({number_at(groups.starts, {group})}); };
    const Value by_occurrence = sort({graph, DType::kI32, {count}}, count, 1,
                                     [&](const Index&, const Index& group) { return sort_key(first_of(group[0])); });
    const auto group_at = [&](const Size& output) { return sorted ? output : number_at(by_occurrence, {output}); };
    const auto inverse_of = [&](const Value& order, const Size& size) {
      return only_updates(graph, size, size, [&](const Size& i) { return order.at({i}); });
    };

    const Value firsts =
        map({graph, DType::kI64, {count}}, [&](const Index& i) { return cast(first_of(group_at(i[0])), DType::kI64); });
    const Value y = map(like(x, with(x.shape(), axis, count)),
                        [&](const Index& i) { return x.at(with(i, axis, to_size(firsts.at({i[axis]})))); });
    const Value places = inverse_of(groups.order, total);
    const Value inverse = map({graph, DType::kI64, {total}}, [&](const Index& i) {
      const Expr group = groups.tally.at({number_at(places, i)}) - 1;
      return cast(sorted ? group : inverse_of(by_occurrence, count).at({to_size(group)}), DType::kI64);
    });
    const Value counts = map({graph, DType::kI64, {count}}, [&](const Index& i) {
      const Size group = group_at(i[0]);
      const Expr end = branch(below(group + 1, count), groups.starts.at({group + 1}), as_int32(total));
      return cast(end - groups.starts.at({group}), DType::kI64);
    });
    return Outputs{y, firsts, inverse, counts};
  };
}

}  // namespace

std::vector<Operator> sorting_operators() {
  return {
      {"TopK", Since(1), 2, kNumbers, TopK},
      {"Unique", Since(11), 1, kAnyType, Unique},
  };
}

}  // namespace ortvk::ops
