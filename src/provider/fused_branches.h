// Lets an If be claimed after its branches have been, which runtimes before 1.30 make necessary.
//
// A branch is offered before its If, and without the graph around it. Before 1.30 it depends on that graph whether the
// If can be claimed. So the branch is claimed regardless, and its partition waits here, uncompiled: either the If takes
// the nodes back, or the runtime keeps the If and asks for the partition. The same holds, in any runtime, for the body
// of a Loop that carries a sequence.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "gpu/hash.h"
#include "ops/model/node.h"

namespace ortvk::provider {

class FusedBranches {
 public:
  /// Copies the partition's constants, which the runtime is about to drop.
  void keep(ops::Subgraph partition);
  ops::Subgraph take(const std::string& name);

  /// Replaces each kept partition in the node's bodies by its nodes, and gives the names of those partitions.
  std::vector<std::string> expand(ops::Node& node) const;

 private:
  using Bytes = std::vector<std::byte>;

  void copy_constants(ops::Subgraph& graph);

  std::map<std::string, ops::Subgraph> partitions_;
  std::map<gpu::Digest, std::weak_ptr<const Bytes>> copies_;  ///< Both branches often read the same weights.
};

}  // namespace ortvk::provider
