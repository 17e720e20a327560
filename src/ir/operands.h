// Tells the expressions that a primitive multiplies as matrices from those that it evaluates once an element.
#pragma once

#include <vector>

#include "ir/primitives.h"

namespace ortvk::ir {

/// The operands of a product or an attention, which each tile loads anew. They come first among the node's expressions.
/// Other primitives have none.
std::vector<Expr> matrix_operands(const Primitive& op);

/// Whether those operands may be rounded to float16.
bool rounds_operands(const Primitive& op);

}  // namespace ortvk::ir
