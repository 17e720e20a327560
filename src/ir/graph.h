// The graph of primitives.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "ir/primitives.h"

namespace ortvk::ir {

/// What the `basic` fusion policy knows of an operation: a rectifier may join a linear operation or an addition.
enum class Role : uint8_t { kOther, kLinear, kAddition, kRectifier };

/// The operation of the model that a node came from.
struct Origin {
  std::string name;
  std::string op;
  Role role = Role::kOther;
};

struct Node {
  DType type = DType::kF32;  ///< How the elements are stored.
  Shape shape;
  Primitive op;
  Expr result;               ///< Undefined for inputs and constants.
  int origin = -1;           ///< The last of `origins` to act.
  std::vector<int> origins;  ///< All whose work the node does, in order.

  template <class Kind>
  [[nodiscard]] bool is() const {
    return std::holds_alternative<Kind>(op);
  }
  [[nodiscard]] bool is_computed() const { return result.defined(); }
  /// The extents of all loop axes.
  [[nodiscard]] Shape domain() const;
  /// The primitive's own expressions, then `result`.
  std::vector<Expr*> expressions();
  [[nodiscard]] std::vector<const Expr*> expressions() const;
  /// The values that it loads from, each once, lowest first.
  [[nodiscard]] std::vector<ValueId> operands() const;
  void absorb_origins(const Node& other);
};

/// Passes change nodes in place and append new ones, so a node's number says nothing of its order, and nodes that no
/// output needs lie about unused.
class Graph {
 public:
  struct Output {
    ValueId value = 0;
    Shape shape;  ///< Holds as many elements as the value's.
  };
  /// `rebuilt` computes the constant `source` from its packed copy, so `source` need not be kept.
  struct Inverse {
    ValueId source = 0;
    ValueId rebuilt = 0;
    bool exact = true;  ///< False if the packed copy is rounded, so that `source` must be kept somewhere after all.
  };

  /// References to nodes stay valid.
  ValueId add(Node node);
  Node& operator[](ValueId value) { return nodes_[static_cast<size_t>(value)]; }
  const Node& operator[](ValueId value) const { return nodes_[static_cast<size_t>(value)]; }
  [[nodiscard]] size_t size() const { return nodes_.size(); }

  /// The nodes that `roots` need, each after its operands.
  [[nodiscard]] std::vector<ValueId> order(std::span<const ValueId> roots) const;
  /// The same for the outputs.
  [[nodiscard]] std::vector<ValueId> order() const;

  [[nodiscard]] Expr load(ValueId value, Index index) const;
  /// Where a load reads, in elements from the start of its tensor.
  [[nodiscard]] Size position(const Expr& load) const;

  std::vector<Output> outputs;
  std::vector<Inverse> inverses;
  std::vector<Origin> origins;
  std::vector<std::string> messages;  ///< What each failed requirement tells the user.

 private:
  std::deque<Node> nodes_;
};

/// One line for each node that the outputs need.
std::string to_string(const Graph& graph);

}  // namespace ortvk::ir
