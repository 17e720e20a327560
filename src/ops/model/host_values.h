// Evaluates elements of the graph symbolically, for the few values that the host needs.
//
// Operators are written once, as primitives. Which of them are "shape arithmetic" is decided by use: when a lowering
// asks for a tensor's elements, they are traced back to sizes, weights and inputs, and nodes that only the host needed
// never reach the device.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <utility>

#include "ir/graph.h"

namespace ortvk::ops {

class HostValues {
 public:
  /// Gives an element of an input or a constant. Only in an input may the position vary from run to run.
  using Leaf = std::function<ir::Expr(const ir::Node& node, const ir::Size& position)>;

  HostValues(const ir::Graph& graph, Leaf leaf) : graph_(graph), leaf_(std::move(leaf)) {}

  /// A uniform expression, or nothing if the element is the device's to compute.
  std::optional<ir::Expr> element(ir::ValueId value, int64_t position);

 private:
  ir::Expr compute(ir::ValueId value, int64_t position);
  ir::Expr load(ir::ValueId value, const ir::Size& position);
  ir::Expr resolve(const ir::Expr& expr);

  const ir::Graph& graph_;
  Leaf leaf_;
  std::map<std::pair<ir::ValueId, int64_t>, ir::Expr> known_;
  ir::HashMap<ir::Expr> picked_;  ///< Elements of inputs at positions that vary.
  int depth_ = 0;
  int steps_ = 0;
};

}  // namespace ortvk::ops
