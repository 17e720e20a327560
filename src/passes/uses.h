// Who reads each value, kept current as a pass replaces nodes.
#pragma once

#include <vector>

#include "ir/graph.h"

namespace ortvk::passes {

class Uses {
 public:
  explicit Uses(const ir::Graph& graph);

  /// The nodes that the outputs needed at first, each after its operands.
  [[nodiscard]] const std::vector<ir::ValueId>& order() const { return order_; }
  /// Where a value stands in `order`.
  [[nodiscard]] size_t rank(ir::ValueId value) const { return entry(value).rank; }
  [[nodiscard]] const std::vector<ir::ValueId>& readers(ir::ValueId value) const { return entry(value).readers; }
  [[nodiscard]] bool is_output(ir::ValueId value) const { return entry(value).output; }
  /// Whether one node reads it, and it is no output.
  [[nodiscard]] bool is_private(ir::ValueId value) const { return !is_output(value) && readers(value).size() == 1; }
  /// Puts `node` in the place of `value`. Nodes that nothing needs any longer stop counting as readers.
  void replace(ir::Graph& graph, ir::ValueId value, ir::Node node);
  /// Adds a node that is about to get a reader. It stands where `beside` does.
  ir::ValueId add(ir::Graph& graph, ir::Node node, ir::ValueId beside);
  /// Whether any output still needs it.
  [[nodiscard]] bool is_live(ir::ValueId value) const { return is_output(value) || !readers(value).empty(); }

 private:
  struct Entry {
    std::vector<ir::ValueId> readers;
    size_t rank = 0;
    bool output = false;
  };

  [[nodiscard]] const Entry& entry(ir::ValueId value) const { return entries_.at(static_cast<size_t>(value)); }
  void link(const ir::Node& node, ir::ValueId value);

  std::vector<ir::ValueId> order_;
  std::vector<Entry> entries_;
};

}  // namespace ortvk::passes
