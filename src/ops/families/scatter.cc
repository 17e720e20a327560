// Operators that write at the places that a tensor of indices names.
//
// Each element of the result finds the last update that names it, so no two threads ever write to one place.

#include "ops/math/ordering.h"

namespace ortvk::ops {
namespace {

using Combination = std::optional<Reduction>;  ///< Without one, an update replaces what was there.

Combination read_reduction(Attributes& attributes) {
  const std::string name = attributes.one_of("reduction", {"none", "add", "mul", "max", "min"});
  if (name == "none") return std::nullopt;
  const bool logical = attributes.input_type(0) == DType::kBool;
  if (name == "add" && !logical) return Reduction::kSum;
  if (name == "mul" && !logical) return Reduction::kProduct;
  return name == "add" || name == "max" ? Reduction::kMax : Reduction::kMin;
}

/// Puts each row of the matrix `updates` in the place of the row of the matrix `data` that is its target.
Value replace_rows(const Value& data, const Value& updates, const Item& target) {
  const Value last = last_updates(data.graph(), data.extent(0), updates.extent(0), target);
  return map(like(data), [&](const Index& i) {
    const Expr update = last.at({i[0]});
    return select(update >= 0, updates.at({to_size(maximum(update, 0)), i[1]}), data.at(i));
  });
}

/// Sorts the updates by target, keeping their order, and scans each target's. Its last total is its new value.
Value reduce_rows(const Value& data, const Value& updates, const Item& target, Reduction reduction) {
  const Result numbers{data.graph(), DType::kI32, {updates.extent(0)}};
  const Value order =
      sort(numbers, updates.extent(0), 1, [&](const Index&, const Index& i) { return sort_key(target(i[0])); });
  const Value targets = map(numbers, [&](const Index& i) { return target(number_at(order, i)); });
  const auto is_first = [&](const Index& i) {
    return equals(i[0], 0) | ~equal(targets.at({i[0]}), targets.at({max(i[0] - 1, 0)}));
  };
  const auto term = [&](const Index& i) {
    const Expr old = data.at({to_size(maximum(targets.at({i[0]}), 0)), i[1]});
    const Expr update = updates.at({number_at(order, {i[0]}), i[1]});
    return select(is_first(i), combine(reduction, old, update), update);
  };
  return replace_rows(data, scan(like(updates), reduction, {}, term, {}, is_first),
                      [&](const Size& i) { return targets.at({i}); });
}

/// Takes `data` as `rows` slices and `updates` as `count`, each of `width` elements.
Value scatter(const Value& data, const Size& rows, const Value& updates, const Size& count, const Size& width,
              const Item& target, const Combination& reduction) {
  if (count == 0) return data;
  // An empty result dispatches nothing, so no shader would see these indices.
  if (rows == 0) fail("an index is out of range");
  if (width.is(0)) return data;
  const Value old_rows = reshape(data, {rows, width});
  const Value new_rows = reshape(updates, {count, width});
  return reshape(
      reduction ? reduce_rows(old_rows, new_rows, target, *reduction) : replace_rows(old_rows, new_rows, target),
      data.shape());
}

Expr target_if(const Expr& valid, const Size& position) { return select(valid, as_int32(position), -1); }

Lowering ScatterElements(Attributes& attributes) {
  return [named_axis = attributes.get("axis", 0), reduction = read_reduction(attributes)](Call& call) {
    const Value data = call.input(0);
    const Value indices = call.input(1);
    const size_t axis = normalize_axis(named_axis, data.rank());
    expect_rank(indices, data.rank(), data.rank(), "'indices'");
    expect_shape(call.input(2), indices.shape(), "'updates'");
    for (size_t other = 0; other < data.rank(); ++other) {
      if (other != axis && indices.shape()[other] > data.shape()[other]) {
        fail("'indices' is larger than 'data' on axis ", other);
      }
    }
    const auto target = [&](const Size& update) {
      const Index index = ir::unflatten(update, indices.shape());
      const auto [at, valid] = call.coordinate(indices.at(index), data.shape()[axis]);
      return target_if(valid, ir::flatten(with(index, axis, at), data.shape()));
    };
    return scatter(data, data.count(), call.input(2), indices.count(), 1, target, reduction);
  };
}

Lowering ScatterND(Attributes& attributes) {
  return [reduction = read_reduction(attributes)](Call& call) {
    const Value data = call.input(0);
    const Value indices = call.input(1);
    expect_rank(indices, 1, SIZE_MAX, "'indices'");
    const auto depth = static_cast<size_t>(indices.extent(-1).fix());
    if (depth > data.rank()) fail("an index has ", depth, " coordinates, but 'data' has only ", data.rank(), " axes");
    const Shape outer = part(indices.shape(), 0, indices.rank() - 1);
    const Shape indexed = part(data.shape(), 0, depth);
    const Shape slice = part(data.shape(), depth);
    expect_shape(call.input(2), ir::joined(outer, slice), "'updates'");
    const auto target = [&](const Size& update) {
      Index index;
      Expr all_valid = ir::boolean(true);
      for (size_t i = 0; i < depth; ++i) {
        const auto [at, valid] =
            call.coordinate(indices.at(ir::joined(ir::unflatten(update, outer), Index{i})), indexed[i]);
        index.push_back(at);
        all_valid = all_valid & valid;
      }
      return target_if(all_valid, ir::flatten(index, indexed));
    };
    return scatter(data, ir::product(indexed), call.input(2), ir::product(outer), ir::product(slice), target,
                   reduction);
  };
}

/// The least shape that pools to `pooled`.
Shape unpooled_shape(Shape pooled, const Ints& kernel, Ints strides, Ints pads) {
  const size_t axes = kernel.size();
  if (strides.empty()) strides.assign(axes, 1);
  if (pads.empty()) pads.assign(2 * axes, 0);
  if (strides.size() != axes || pads.size() != 2 * axes) fail("'strides' and 'pads' do not suit 'kernel_shape'");
  for (size_t i = 0; i < axes; ++i) {
    pooled[i + 2] = (pooled[i + 2] - 1) * strides[i] + kernel[i] - pads[i] - pads[axes + i];
  }
  return pooled;
}

Lowering MaxUnpool(Attributes& attributes) {
  return [kernel = attributes.required<Ints>("kernel_shape"), strides = attributes.ints("strides"),
          pads = attributes.ints("pads")](Call& call) {
    const Value x = call.input(0);
    expect_rank(x, kernel.size() + 2, kernel.size() + 2, "'X'");
    expect_shape(call.input(1), x.shape(), "'I'");
    const std::optional<Value> given = call.optional_input(2);
    if (given) expect_shape(*given, {x.rank()}, "'output_shape'");
    const Shape shape = given ? call.sizes(*given) : unpooled_shape(x.shape(), kernel, strides, pads);
    for (const Size& extent : shape) {
      if (extent < 0) fail("the result would have the shape ", shape);
    }
    // The indices are positions in the result, as they are in the input of the MaxPool that gave them.
    const Value zeros = map(like(x, shape), [](const Index&) { return Expr(0); });
    const auto target = [&](const Size& update) {
      const Expr position = call.input(1).at(ir::unflatten(update, x.shape()));
      const Expr valid =
          call.require((position >= 0) & (position < value_of(zeros.count())), "an index is out of range");
      return select(valid, cast(position, DType::kI32), -1);
    };
    return scatter(zeros, zeros.count(), x, x.count(), 1, target, std::nullopt);
  };
}

}  // namespace

std::vector<Operator> scatter_operators() {
  return {
      {"MaxUnpool", Since(9), 3, kReals, MaxUnpool},
      {"Scatter", Since(9), 3, kAnyType, ScatterElements},
      {"ScatterElements", Since(11), 3, kAnyType, ScatterElements},
      {"ScatterND", Since(11), 3, kAnyType, ScatterND},
  };
}

}  // namespace ortvk::ops
