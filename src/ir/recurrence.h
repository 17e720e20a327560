// The primitive of recurrent layers, whose steps each need the one before.
#pragma once

#include <vector>

#include "ir/expr.h"
#include "ir/shape.h"

namespace ortvk::ir {

struct Recurrence {
  Shape extents;  ///< Of the loop axes after the node's own.
  std::vector<Expr> expressions;
};

}  // namespace ortvk::ir
