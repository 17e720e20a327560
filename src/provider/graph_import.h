// Copies the runtime's nodes and graphs into the plain data of ops/model/node.h.
#pragma once

#include <memory>
#include <span>

#include "ops/model/node.h"
#include "provider/ort.h"

namespace ortvk::provider {

class ConstantReader;
class SuppliedInitializers;

/// Null stands for an optional value that is left out.
ops::ValueInfo import_value(const OrtValueInfo* value);

/// Empty unless the attribute is a string.
std::string read_text(const OrtOpAttr* attribute);

/// Must not outlive the graph. The initializers that it returns can be read for as long as it lives.
class GraphImporter {
 public:
  /// `supplied` is needed only to read initializers.
  explicit GraphImporter(const OrtGraph* graph, SuppliedInitializers* supplied = nullptr);

  /// A node of the graph, with the bodies of an If, Loop or Scan among its attributes.
  [[nodiscard]] ops::Node import_node(const OrtNode* node) const;
  /// The whole graph, with its inputs and outputs in the order of the node that it was fused into. Constants that are
  /// inputs of that node are initializers here.
  [[nodiscard]] ops::Subgraph import_partition(const OrtNode* fused_node) const;

 private:
  using Values = std::span<const OrtValueInfo* const>;

  [[nodiscard]] ops::Subgraph import_graph(const OrtGraph* graph, Values inputs, Values outputs) const;
  [[nodiscard]] ops::Initializer import_constant(const OrtValueInfo* constant) const;
  void import_bodies(const OrtNode* node, ops::Node& imported) const;

  const OrtGraph* graph_;
  std::shared_ptr<ConstantReader> reader_;
};

}  // namespace ortvk::provider
