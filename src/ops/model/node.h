// An ONNX node and a subgraph as imported from the runtime: plain data, with no reference back to it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "ir/dtype.h"

namespace ortvk::ops {

struct Subgraph;

/// A tensor attribute, in ONNX's raw layout.
struct TensorAttribute {
  ir::DType type = ir::DType::kF32;
  std::vector<int64_t> shape;
  std::vector<std::byte> bytes;
};

/// `std::monostate` stands for a kind of attribute that cannot be imported, which declines the node.
using Attribute = std::variant<std::monostate, int64_t, float, std::string, std::vector<int64_t>, std::vector<float>,
                               std::vector<std::string>, TensorAttribute, std::shared_ptr<const Subgraph>>;

/// One axis as the model declares it.
struct Dimension {
  int64_t size = -1;  ///< Negative when it is not fixed.
  std::string name;   ///< May be empty.
};

struct ValueInfo {
  std::string name;                             ///< Empty for an optional input or output that is left out.
  std::optional<ir::DType> type;                ///< Absent for anything but a tensor of one of our types.
  std::optional<std::vector<Dimension>> shape;  ///< Absent when even the rank is unknown.
};

struct Node {
  std::string name;    ///< Never empty: a node without one is named after its first output.
  std::string domain;  ///< Empty for the standard domain.
  std::string op_type;
  int since_version = 0;  ///< The opset in which the node's schema appeared.
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::map<std::string, Attribute> attributes;
};

/// A constant of the model.
struct Initializer {
  std::string name;
  ir::DType type = ir::DType::kF32;
  std::vector<int64_t> shape;
  /// Its bytes in ONNX's raw layout. Callable only while the model loads; the span lasts until the next such call.
  std::function<std::span<const std::byte>()> bytes;
};

struct Subgraph {
  std::string name;
  std::vector<ValueInfo> inputs;  ///< In the order in which a run passes them. No constant is among them.
  std::vector<ValueInfo> outputs;
  std::vector<Initializer> initializers;
  std::vector<Node> nodes;  ///< In topological order.
};

}  // namespace ortvk::ops
