// Groups the claimed nodes of a graph into partitions that can each be fused into one node.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace ortvk::provider {

struct PartitionNode {
  bool claimed = false;
  bool reads_graph_input = false;  ///< Reads a value that is neither a constant nor another node's output.
  std::vector<size_t> producers;   ///< Earlier nodes whose outputs it reads, inside its bodies too.
};

/// Takes nodes in topological order and returns the indices in each partition, in that order too. Fusing all of them
/// leaves the graph without a cycle, and no fewer partitions would. Takes linear time.
std::vector<std::vector<size_t>> partition(std::span<const PartitionNode> nodes);

}  // namespace ortvk::provider
