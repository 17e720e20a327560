// Decides which nodes of an offered graph the provider takes, and in which groups.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "ir/dtype.h"
#include "provider/control_kernels.h"
#include "provider/fused_branches.h"
#include "provider/ort.h"
#include "runtime/report.h"

namespace ortvk::provider {

struct Claims {
  std::vector<std::vector<const OrtNode*>> partitions;
  std::vector<const OrtNode*> kernels;  ///< Those that `ControlKernels` runs.
  std::vector<runtime::DeclinedNode> declined;
  std::vector<runtime::ControlRecord> control;  ///< The kernels, and the declined nodes that have bodies.
  /// Some declined node may be a function of the model, which the runtime will inline and offer again.
  bool declined_function = false;
  /// Some node is in no partition, so its tensors may have to lie on the host.
  bool mixed = false;
  /// The graph is a body of a node that may yet be claimed, partitions included.
  bool provisional = false;
  /// The nodes inside the claimed nodes, some of which may have been declined when their own graph was offered.
  std::set<std::string> inner_nodes;
};

/// `kernels` may be null.
Claims claim_nodes(const OrtGraph* graph, ir::TypeSet device_types, const FusedBranches& branches,
                   const ControlKernels* kernels);

/// One line that says how many nodes fall back, and the first reasons.
std::string describe_fallback(const std::vector<runtime::DeclinedNode>& declined);

}  // namespace ortvk::provider
