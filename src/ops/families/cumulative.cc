// Running sums and products.

#include "ops/math/ordering.h"

namespace ortvk::ops {
namespace {

template <Reduction kReduction>
Lowering Cumulative(Attributes& attributes) {
  return [exclusive = attributes.flag("exclusive"), reverse = attributes.flag("reverse")](Call& call) {
    const Value x = call.input(0);
    const size_t axis = normalize_axis(call.size(call.input(1)).fix(), x.rank());
    return scan(like(x), kReduction, {axis, exclusive, reverse}, [&](const Index& i) { return x.at(i); });
  };
}

}  // namespace

std::vector<Operator> cumulative_operators() {
  return {
      {"CumProd", Since(26), 2, kNumbers, Cumulative<Reduction::kProduct>},
      {"CumSum", Since(11), 2, kNumbers, Cumulative<Reduction::kSum>},
  };
}

}  // namespace ortvk::ops
