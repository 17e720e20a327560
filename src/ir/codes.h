// What passes and kernels both need to know of a quantised operand.
#pragma once

#include "ir/graph.h"

namespace ortvk::ir {

/// Whether it is `dequantized` codes of 4 bits, with a zero of as many and a scale that is stored as float16.
/// Float16 arithmetic then gives just what rounding its float32 value would.
bool widens_in_halves(const Graph& graph, const Expr& operand);

/// Whether the product's weights all do so, and are one matrix each that a GEMV can stream into cooperative matrices.
bool streams_into_matrices(const Graph& graph, const Product& product);

}  // namespace ortvk::ir
