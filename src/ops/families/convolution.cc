// Convolutions.

#include "ops/linear_algebra.h"
#include "ops/operator.h"

namespace ortvk::ops {
namespace {

Lowering Conv(Attributes& attributes) {
  return [window = WindowAttributes(attributes), groups = attributes.get("group", 1)](Call& call) {
    return convolve(call.input(0), call.input(1), call.optional_input(2), window, groups);
  };
}

}  // namespace

std::vector<Operator> convolution_operators() {
  return {
      {"Conv", Since(1), 3, kReals, Conv, ir::Role::kLinear},
  };
}

}  // namespace ortvk::ops
