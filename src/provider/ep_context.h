// EPContext nodes: subgraphs that are saved in a model, with their compiled shaders.
#pragma once

#include <string>
#include <vector>

#include "ops/model/node.h"
#include "provider/ort.h"
#include "runtime/context.h"

namespace ortvk::provider {

/// Whether it is an EPContext node that this provider wrote.
bool is_context_node(const OrtNode* node);

/// The constants that only bodies outside the partitions read. The runtime saves them only if a node has them as
/// inputs.
std::vector<ops::ValueInfo> weights_captured_beside(const OrtGraph* graph,
                                                    const std::vector<std::vector<const OrtNode*>>& partitions);

/// A node for the runtime to own. `arguments` are the fused node's inputs, among them initializers of the subgraph, and
/// the context has gathered the bundle.
OrtNode* make_context_node(ops::Subgraph subgraph, std::vector<ops::ValueInfo> arguments,
                           const runtime::Context& context);

/// Turns a partition of one such node into the subgraph that was saved, and gives the context what was saved with it.
ops::Subgraph open_context_node(const ops::Subgraph& partition, runtime::Context& context);

}  // namespace ortvk::provider
