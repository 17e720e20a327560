#include "provider/fused_branches.h"

#include <utility>

#include "ir/error.h"

namespace ortvk::provider {
namespace {

template <class Edit>
void edit_bodies(ops::Node& node, const Edit& edit) {
  for (auto& [name, attribute] : node.attributes) {
    if (auto* body = std::get_if<std::shared_ptr<const ops::Subgraph>>(&attribute)) {
      auto edited = std::make_shared<ops::Subgraph>(**body);
      edit(*edited);
      *body = std::move(edited);
    }
  }
}

template <class Item>
void append(std::vector<Item>& items, const std::vector<Item>& more) {
  items.insert(items.end(), more.begin(), more.end());
}

}  // namespace

void FusedBranches::keep(ops::Subgraph partition) {
  copy_constants(partition);
  const std::string name = partition.name;
  partitions_[name] = std::move(partition);
}

ops::Subgraph FusedBranches::take(const std::string& name) {
  auto kept = partitions_.extract(name);
  if (!kept) fail("internal error: the partition '", name, "' was not kept");
  return std::move(kept.mapped());
}

std::vector<std::string> FusedBranches::expand(ops::Node& node) const {
  std::vector<std::string> expanded;
  if (partitions_.empty()) return expanded;
  edit_bodies(node, [&](ops::Subgraph& body) {
    for (ops::Node& inner : std::exchange(body.nodes, {})) {
      if (const auto kept = partitions_.find(inner.name); kept != partitions_.end()) {
        append(body.nodes, kept->second.nodes);
        append(body.initializers, kept->second.initializers);
        expanded.push_back(inner.name);
      } else {
        append(expanded, expand(inner));
        body.nodes.push_back(std::move(inner));
      }
    }
  });
  return expanded;
}

void FusedBranches::copy_constants(ops::Subgraph& graph) {
  for (ops::Initializer& constant : graph.initializers) {
    const std::span<const std::byte> bytes = constant.bytes();
    std::weak_ptr<const Bytes>& known = copies_[gpu::digest(bytes)];
    std::shared_ptr<const Bytes> copy = known.lock();
    if (!copy) known = copy = std::make_shared<const Bytes>(bytes.begin(), bytes.end());
    constant.bytes = [copy] { return std::span(*copy); };
  }
  for (ops::Node& node : graph.nodes) edit_bodies(node, [this](ops::Subgraph& body) { copy_constants(body); });
}

}  // namespace ortvk::provider
