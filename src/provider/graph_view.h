// The parts of the runtime's graphs, nodes and values as vectors and strings.
#pragma once

#include <string>
#include <vector>

#include "provider/ort.h"

namespace ortvk::provider {

/// In topological order.
std::vector<const OrtNode*> nodes_of(const OrtGraph* graph);
std::vector<const OrtValueInfo*> inputs_of(const OrtGraph* graph);
std::vector<const OrtValueInfo*> outputs_of(const OrtGraph* graph);

/// An optional input or output that is left out is null.
std::vector<const OrtValueInfo*> inputs_of(const OrtNode* node);
std::vector<const OrtValueInfo*> outputs_of(const OrtNode* node);
/// The node's inputs, and the values that its bodies take from the enclosing graphs. None is null.
std::vector<const OrtValueInfo*> values_read_by(const OrtNode* node);
std::vector<const OrtOpAttr*> attributes_of(const OrtNode* node);
std::vector<const OrtGraph*> bodies_of(const OrtNode* node);

/// The provider that has already taken the node, or empty.
std::string provider_of(const OrtNode* node);
std::string name_of(const OrtValueInfo* value);
/// Whether it is an initializer, of this graph or an enclosing one, that the caller cannot override.
bool is_constant(const OrtValueInfo* value);

}  // namespace ortvk::provider
