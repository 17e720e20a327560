#include "provider/partition.h"

#include <algorithm>
#include <limits>

// Each node has a stage that never falls along an edge and rises where an edge leaves the claimed nodes. The claimed
// nodes of a stage form a partition: a path that leaves one can only enter a later one.

namespace ortvk::provider {
namespace {

size_t rise(const PartitionNode& producer, const PartitionNode& consumer) {
  return producer.claimed && !consumer.claimed ? 1 : 0;
}

std::vector<size_t> earliest_stages(std::span<const PartitionNode> nodes) {
  std::vector<size_t> stages(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const size_t producer : nodes[i].producers) {
      stages[i] = std::max(stages[i], stages[producer] + rise(nodes[producer], nodes[i]));
    }
  }
  return stages;
}

/// Moves what is computed from constants alone to its first reader's stage. A dequantised weight left in the first
/// partition would reach a later one as an ordinary input, computed again on every run.
void delay_constants(std::span<const PartitionNode> nodes, std::vector<size_t>& stages) {
  std::vector<bool> constant(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    constant[i] = nodes[i].claimed && !nodes[i].reads_graph_input &&
                  std::ranges::all_of(nodes[i].producers, [&](size_t producer) -> bool { return constant[producer]; });
  }
  constexpr size_t kUnread = std::numeric_limits<size_t>::max();
  std::vector<size_t> latest(nodes.size(), kUnread);
  for (size_t i = nodes.size(); i-- > 0;) {
    if (constant[i] && latest[i] != kUnread) stages[i] = latest[i];
    for (const size_t producer : nodes[i].producers) {
      latest[producer] = std::min(latest[producer], stages[i] - rise(nodes[producer], nodes[i]));
    }
  }
}

}  // namespace

std::vector<std::vector<size_t>> partition(std::span<const PartitionNode> nodes) {
  std::vector<size_t> stages = earliest_stages(nodes);
  delay_constants(nodes, stages);
  std::vector<std::vector<size_t>> partitions;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (!nodes[i].claimed) continue;
    if (stages[i] >= partitions.size()) partitions.resize(stages[i] + 1);
    partitions[stages[i]].push_back(i);
  }
  return partitions;
}

}  // namespace ortvk::provider
