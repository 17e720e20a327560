// Operators that read at the places that a tensor of indices names.

#include "ops/operator.h"

namespace ortvk::ops {
namespace {

Lowering Gather(Attributes& attributes) {
  return [named_axis = attributes.get("axis", 0)](Call& call) {
    const Value data = call.input(0);
    const Value indices = call.input(1);
    const size_t axis = normalize_axis(named_axis, data.rank());
    const size_t after = axis + indices.rank();
    const Shape shape =
        ir::joined(ir::joined(part(data.shape(), 0, axis), indices.shape()), part(data.shape(), axis + 1));
    return map(like(data, shape), [&](const Index& index) {
      const auto [at, valid] = call.coordinate(indices.at(part(index, axis, after)), data.shape()[axis]);
      Index source = part(index, 0, axis);
      source.push_back(at);
      return when(valid, data.at(ir::joined(source, part(index, after))));
    });
  };
}

Lowering GatherElements(Attributes& attributes) {
  return [named_axis = attributes.get("axis", 0)](Call& call) {
    const Value data = call.input(0);
    const Value indices = call.input(1);
    const size_t axis = normalize_axis(named_axis, data.rank());
    expect_rank(indices, data.rank(), data.rank(), "'indices'");
    for (size_t other = 0; other < data.rank(); ++other) {
      if (other != axis && indices.shape()[other] > data.shape()[other])
        fail("'indices' is larger than 'data' on axis ", other);
    }
    return map(like(data, indices.shape()), [&](const Index& index) {
      const auto [at, valid] = call.coordinate(indices.at(index), data.shape()[axis]);
      return when(valid, data.at(with(index, axis, at)));
    });
  };
}

Lowering GatherND(Attributes& attributes) {
  return [batch = static_cast<size_t>(attributes.get("batch_dims", 0))](Call& call) {
    const Value data = call.input(0);
    const Value indices = call.input(1);
    const auto depth = static_cast<size_t>(indices.extent(-1).fix());
    const size_t outer = indices.rank() - 1;
    if (batch > outer || batch + depth > data.rank() ||
        part(data.shape(), 0, batch) != part(indices.shape(), 0, batch)) {
      fail("the indices do not suit the data with ", batch, " batch axes");
    }
    return map(like(data, ir::joined(part(indices.shape(), 0, outer), part(data.shape(), batch + depth))),
               [&](const Index& index) {
                 Index source = part(index, 0, batch);
                 Expr all_valid = ir::boolean(true);
                 for (size_t i = 0; i < depth; ++i) {
                   const auto [at, valid] = call.coordinate(indices.at(ir::joined(part(index, 0, outer), Index{i})),
                                                            data.shape()[batch + i]);
                   source.push_back(at);
                   all_valid = all_valid & valid;
                 }
                 return when(all_valid, data.at(ir::joined(source, part(index, outer))));
               });
  };
}

}  // namespace

std::vector<Operator> gather_operators() {
  return {
      {"Gather", Since(1), 2, kAnyType, Gather},
      {"GatherElements", Since(11), 2, kAnyType, GatherElements},
      {"GatherND", Since(11), 2, kAnyType, GatherND},
  };
}

}  // namespace ortvk::ops
