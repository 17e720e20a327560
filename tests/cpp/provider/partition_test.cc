#include "provider/partition.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace ortvk::provider {
namespace {

using Partitions = std::vector<std::vector<size_t>>;
using Nodes = std::vector<PartitionNode>;

PartitionNode gpu(std::vector<size_t> producers = {}) { return {true, producers.empty(), std::move(producers)}; }
PartitionNode cpu(std::vector<size_t> producers = {}) { return {false, producers.empty(), std::move(producers)}; }
PartitionNode weight() { return {true, false, {}}; }

TEST(Partition, NothingClaimedGivesNone) {
  EXPECT_EQ(partition(Nodes{}), Partitions{});
  EXPECT_EQ(partition(Nodes{cpu(), cpu({0})}), Partitions{});
}

TEST(Partition, DisconnectedNodesShareOne) {
  EXPECT_EQ(partition(Nodes{gpu(), cpu(), gpu({1}), gpu(), cpu({3})}), (Partitions{{0, 2, 3}}));
}

TEST(Partition, DiamondThroughTheCpuIsSplit) {
  EXPECT_EQ(partition(Nodes{gpu(), cpu({0}), gpu({0}), gpu({1, 2})}), (Partitions{{0, 2}, {3}}));
}

TEST(Partition, CrossedBranchesDoNotWaitForEachOther) {
  // {0, 5} and {1, 4} are each free of cycles, but not once both are fused.
  const Nodes nodes{gpu(), gpu(), cpu({0}), cpu({1}), gpu({1, 2}), gpu({0, 3})};
  EXPECT_EQ(partition(nodes), (Partitions{{0, 1}, {4, 5}}));
}

TEST(Partition, ConstantsJoinTheirFirstReader) {
  const Nodes nodes{weight(), gpu({0}), gpu(), cpu({2}), gpu({1, 3}), cpu({4}), gpu({1, 5})};
  EXPECT_EQ(partition(nodes), (Partitions{{2}, {0, 1, 4}, {6}}));
}

TEST(Partition, DeepGraphNeedsNoStack) {
  Nodes nodes{gpu()};
  for (size_t i = 1; i < 200'000; ++i) nodes.push_back(i % 1000 == 999 ? cpu({i - 1}) : gpu({i - 1}));
  EXPECT_EQ(partition(nodes).size(), 200U);
}

constexpr size_t kRandomNodes = 7;

/// Whether a cycle remains after nodes with equal labels are merged. Labels are below twice the node count.
bool has_cycle(const Nodes& nodes, const std::vector<size_t>& labels) {
  std::vector<unsigned> reaches(2 * kRandomNodes);
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const size_t producer : nodes[i].producers) {
      if (labels[producer] != labels[i]) reaches[labels[producer]] |= 1U << labels[i];
    }
  }
  for (size_t via = 0; via < reaches.size(); ++via) {
    if ((reaches[via] >> via & 1U) != 0) return true;
    for (unsigned& reached : reaches) {
      if ((reached >> via & 1U) != 0) reached |= reaches[via];
    }
  }
  return false;
}

/// Tries every way to put the claimed nodes into `count` groups.
bool can_group(const Nodes& nodes, size_t count) {
  size_t ways = 1;
  for (const PartitionNode& node : nodes) ways *= node.claimed ? count : 1;
  for (size_t way = 0; way < ways; ++way) {
    std::vector<size_t> labels(nodes.size());
    for (size_t i = 0, digits = way; i < nodes.size(); ++i) {
      labels[i] = nodes[i].claimed ? kRandomNodes + digits % count : i;
      if (nodes[i].claimed) digits /= count;
    }
    if (!has_cycle(nodes, labels)) return true;
  }
  return false;
}

Nodes random_graph(unsigned seed) {
  std::mt19937 random(seed);
  Nodes nodes(kRandomNodes);
  for (size_t i = 0; i < nodes.size(); ++i) {
    nodes[i].claimed = random() % 3 != 0;
    nodes[i].reads_graph_input = random() % 3 == 0;
    for (size_t producer = 0; producer < i; ++producer) {
      if (random() % 5 < 2) nodes[i].producers.push_back(producer);
    }
  }
  return nodes;
}

TEST(Partition, RandomGraphsGetTheFewestPartitionsWithoutACycle) {
  for (unsigned seed = 0; seed < 2000; ++seed) {
    SCOPED_TRACE(seed);
    const Nodes nodes = random_graph(seed);
    const Partitions partitions = partition(nodes);
    std::vector<size_t> labels(nodes.size());
    for (size_t i = 0; i < nodes.size(); ++i) labels[i] = i;
    for (size_t group = 0; group < partitions.size(); ++group) {
      ASSERT_FALSE(partitions[group].empty());
      for (const size_t member : partitions[group]) labels[member] = kRandomNodes + group;
    }
    for (size_t i = 0; i < nodes.size(); ++i) ASSERT_EQ(labels[i] >= kRandomNodes, nodes[i].claimed);
    ASSERT_FALSE(has_cycle(nodes, labels));
    ASSERT_TRUE(partitions.empty() || !can_group(nodes, partitions.size() - 1));
  }
}

}  // namespace
}  // namespace ortvk::provider
