// How deeply sizes and host values nest, which is how deeply every walk over them recurses.
#pragma once

#include "ir/expr.h"

namespace ortvk::ops {

/// Remembers what it has measured, so a size that is built on a known one costs only its new parts.
class Nesting {
 public:
  int depth(const ir::Size& size);
  int depth(const ir::Expr& expr);

 private:
  ir::HashMap<int> known_;
};

}  // namespace ortvk::ops
