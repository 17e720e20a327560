// Operators that change the shape of a tensor or the order of its axes.
#include <algorithm>
#include <numeric>

#include "ops/operator.h"

namespace ortvk::ops {
namespace {

/// Marks the axes, each of which may be named once.
std::vector<bool> marked(const Ints& axes, size_t rank) {
  std::vector<bool> marks(rank);
  for (const int64_t axis : axes) {
    if (marks[normalize_axis(axis, rank)]) fail("axis ", axis, " is named twice");
    marks[normalize_axis(axis, rank)] = true;
  }
  return marks;
}

Lowering Identity(Attributes& /*attributes*/) {
  return [](Call& call) { return call.input(0); };
}

Lowering Reshape(Attributes& attributes) {
  return [allow_zero = attributes.flag("allowzero")](Call& call) {
    const Value x = call.input(0);
    const Shape asked = call.sizes(call.input(1));
    const auto refuse = [&] { fail("the shape ", x.shape(), " cannot be changed to ", asked); };
    Shape shape = asked;
    std::optional<size_t> inferred;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const bool repeats_input = axis < x.rank() && same(shape[axis], x.shape()[axis]);
      if (shape[axis] == -1 && !inferred) {
        inferred = axis;
        shape[axis] = 1;
      } else if (shape[axis] < 0) {
        refuse();
      } else if (!allow_zero && !repeats_input && shape[axis] == 0) {
        if (axis >= x.rank()) refuse();
        shape[axis] = x.shape()[axis];
      }
    }
    if (inferred) {
      if (ir::product(shape) == 0) refuse();
      shape[*inferred] = x.count() / ir::product(shape);
    }
    if (ir::product(shape) != x.count()) refuse();
    return reshape(x, shape);
  };
}

Lowering Flatten(Attributes& attributes) {
  return [axis = attributes.get("axis", 1)](Call& call) {
    const Value x = call.input(0);
    const size_t split = axis == static_cast<int64_t>(x.rank()) ? x.rank() : normalize_axis(axis, x.rank());
    return reshape(x, {ir::product(part(x.shape(), 0, split)), ir::product(part(x.shape(), split))});
  };
}

Lowering Squeeze(Attributes& attributes) {
  return [listed = attributes.find<Ints>("axes")](Call& call) {
    const Value x = call.input(0);
    const Ints axes = call.integers(1, listed).value_or(Ints());
    std::vector<bool> dropped(x.rank());
    for (const int64_t axis : axes) dropped[normalize_axis(axis, x.rank())] = true;
    std::vector<size_t> kept;
    for (size_t axis = 0; axis < x.rank(); ++axis) {
      if (dropped[axis] && x.shape()[axis] != 1) fail("axis ", axis, " cannot be removed, as its extent is not 1");
      if (axes.empty() ? x.shape()[axis] != 1 : !dropped[axis]) kept.push_back(axis);
    }
    return map(like(x, ir::permuted(x.shape(), kept)), [&](const Index& index) {
      Index source(x.rank());
      for (size_t i = 0; i < kept.size(); ++i) source[kept[i]] = index[i];
      return x.at(source);
    });
  };
}

Lowering Unsqueeze(Attributes& attributes) {
  return [listed = attributes.find<Ints>("axes")](Call& call) {
    const Value x = call.input(0);
    const Ints axes = call.integers(1, listed).value_or(Ints());
    Shape shape;
    size_t next = 0;
    for (const bool added : marked(axes, x.rank() + axes.size())) shape.push_back(added ? 1 : x.shape()[next++]);
    return reshape(x, shape);
  };
}

Lowering Transpose(Attributes& attributes) {
  return [perm = attributes.ints("perm")](Call& call) {
    const Value x = call.input(0);
    std::vector<size_t> order(x.rank());
    std::iota(order.rbegin(), order.rend(), 0);
    if (!perm.empty()) {
      if (marked(perm, x.rank()).size() != perm.size()) fail("'perm' must name each of the ", x.rank(), " axes");
      std::transform(perm.begin(), perm.end(), order.begin(),
                     [&](int64_t axis) { return normalize_axis(axis, x.rank()); });
    }
    return transpose(x, order);
  };
}

Lowering Expand(Attributes& /*attributes*/) {
  return [](Call& call) {
    const Value x = call.input(0);
    const Shape shape = broadcast_shapes(x.shape(), call.sizes(call.input(1)));
    return map(like(x, shape), [&](const Index& index) { return x.broadcast_at(index, shape); });
  };
}

Lowering Tile(Attributes& /*attributes*/) {
  return [](Call& call) {
    const Value x = call.input(0);
    expect_shape(call.input(1), {x.rank()}, "'repeats'");
    const Shape repeats = call.sizes(call.input(1));
    Shape shape = x.shape();
    for (size_t axis = 0; axis < x.rank(); ++axis) {
      if (repeats[axis] < 0) fail("the repeats ", repeats, " must not be negative");
      shape[axis] *= repeats[axis];
    }
    return map(like(x, shape), [&](Index index) {
      for (size_t axis = 0; axis < x.rank(); ++axis) {
        if (!repeats[axis].is(1) && !shape[axis].is(0)) index[axis] = index[axis] % x.shape()[axis];
      }
      return x.at(index);
    });
  };
}

int64_t block_size(Attributes& attributes) {
  const auto block = attributes.required<int64_t>("blocksize");
  if (block < 1) decline("'blocksize' must be positive");
  return block;
}

Lowering DepthToSpace(Attributes& attributes) {
  return [block = Size(block_size(attributes)),
          depth_last = attributes.one_of("mode", {"DCR", "CRD"}) == "DCR"](Call& call) {
    const Value x = call.input(0);
    expect_rank(x, 4, 4, "the input");
    const Size area = block * block;
    if (x.extent(1) % area != 0) fail("the channels must be a multiple of the square of 'blocksize'");
    const Size depth = x.extent(1) / area;
    return map(like(x, {x.extent(0), depth, x.extent(2) * block, x.extent(3) * block}), [&](const Index& index) {
      const Size place = index[2] % block * block + index[3] % block;
      const Size channel = depth_last ? place * depth + index[1] : index[1] * area + place;
      return x.at({index[0], channel, index[2] / block, index[3] / block});
    });
  };
}

Lowering SpaceToDepth(Attributes& attributes) {
  return [block = Size(block_size(attributes)),
          depth_last = attributes.one_of("mode", {"DCR", "CRD"}) == "DCR"](Call& call) {
    const Value x = call.input(0);
    expect_rank(x, 4, 4, "the input");
    if (x.extent(2) % block != 0 || x.extent(3) % block != 0) {
      fail("the height and the width must be multiples of 'blocksize'");
    }
    const Size height = x.extent(2) / block;
    const Size width = x.extent(3) / block;
    const Value blocks = map(like(x, {x.extent(0), block, block, x.extent(1), height, width}), [&](const Index& index) {
      return x.at({index[0], index[3], index[4] * block + index[1], index[5] * block + index[2]});
    });
    return reshape(depth_last ? blocks : move_axis(blocks, 3, 1),
                   {x.extent(0), x.extent(1) * block * block, height, width});
  };
}

Lowering ReverseSequence(Attributes& attributes) {
  const int64_t batch_axis = attributes.get("batch_axis", 1);
  const int64_t time_axis = attributes.get("time_axis", 0);
  if (std::min(batch_axis, time_axis) != 0 || std::max(batch_axis, time_axis) != 1) {
    decline("'batch_axis' and 'time_axis' must be 0 and 1, in either order");
  }
  return [batch = static_cast<size_t>(batch_axis), time = static_cast<size_t>(time_axis)](Call& call) {
    const Value x = call.input(0);
    const Value lengths = call.input(1);
    expect_rank(x, 2, SIZE_MAX, "the input");
    expect_shape(lengths, {x.shape()[batch]}, "'sequence_lens'");
    return map(like(x), [&](const Index& index) {
      const Expr length = lengths.at({index[batch]});
      const Expr step = value_of(index[time]);
      const Expr valid =
          call.require((length >= 0) & (length <= value_of(x.shape()[time])), "a sequence length is out of range");
      return x.at(with(index, time, to_size(select(valid & (step < length), length - 1 - step, step))));
    });
  };
}

}  // namespace

std::vector<Operator> layout_operators() {
  return {
      {"DepthToSpace", Since(1), 1, kAnyType, DepthToSpace},
      {"Expand", Since(8), 2, kAnyType, Expand},
      {"Flatten", Since(1), 1, kAnyStored, Flatten},
      {"Identity", Since(1), 1, kAnyStored, Identity},
      {"Reshape", Since(5), 2, kAnyStored, Reshape},
      {"ReverseSequence", Since(10), 2, kAnyType, ReverseSequence},
      {"SpaceToDepth", Since(1), 1, kAnyType, SpaceToDepth},
      {"Squeeze", Since(1), 2, kAnyStored, Squeeze},
      {"Tile", Since(6), 2, kAnyType, Tile},
      {"Transpose", Since(1), 1, kAnyStored, Transpose},
      {"Unsqueeze", Since(1), 2, kAnyStored, Unsqueeze},
  };
}

}  // namespace ortvk::ops
