#include "ops/model/sequences.h"

#include <algorithm>
#include <string>
#include <unordered_map>

namespace ortvk::ops {
namespace {

using Body = std::shared_ptr<const Subgraph>;
using Counts = std::unordered_map<std::string, size_t>;

bool is(const Node& node, std::string_view op_type) { return node.domain.empty() && node.op_type == op_type; }

bool appends(const Node& node) {
  return is(node, "SequenceInsert") && node.inputs[1].type && (node.inputs.size() < 3 || node.inputs[2].name.empty());
}

void count_reads(const Subgraph& graph, Counts& reads) {
  for (const ValueInfo& output : graph.outputs) ++reads[output.name];
  for (const Node& node : graph.nodes) {
    for (const ValueInfo& input : node.inputs) ++reads[input.name];
    for (const auto& [name, attribute] : node.attributes) {
      if (const auto* body = std::get_if<Body>(&attribute)) count_reads(**body, reads);
    }
  }
}

/// A Loop that does nothing with a carried sequence but append one element a turn.
struct Appender {
  size_t loop = 0;
  std::ptrdiff_t carried = 0;
  std::ptrdiff_t insert = 0;  ///< The node of its body.
};

class Joiner {
 public:
  explicit Joiner(Subgraph& graph) : nodes_(graph.nodes) {
    count_reads(graph, reads_);
    for (size_t i = 0; i < nodes_.size(); ++i) {
      for (const ValueInfo& output : nodes_[i].outputs) producers_[output.name] = i;
    }
  }

  /// Empty, with nothing changed, unless the whole sequence can be traced back.
  Chain join(size_t last) {
    Chain chain{last};
    std::vector<ValueInfo> parts;
    std::vector<int64_t> from_loops;
    std::vector<Appender> loops;
    for (std::string name = nodes_[last].inputs.front().name; !name.empty();) {
      if (reads_[name] != 1 || !producers_.contains(name)) return {};
      const Node& node = nodes_[chain.emplace_back(producers_[name])];
      if (const auto loop = find_appender(chain.back(), name)) {
        parts.push_back({name, body_of(node).nodes[static_cast<size_t>(loop->insert)].inputs[1].type});
        from_loops.push_back(1);
        loops.push_back(*loop);
        name = node.inputs[static_cast<size_t>(2 + loop->carried)].name;
      } else if (appends(node) || is(node, "Identity")) {
        if (appends(node)) parts.push_back(node.inputs[1]);
        name = node.inputs.front().name;
      } else if (is(node, "SequenceConstruct") || is(node, "SequenceEmpty")) {
        parts.insert(parts.end(), node.inputs.rbegin(), node.inputs.rend());
        name.clear();
      } else {
        return {};
      }
      from_loops.resize(parts.size());
    }
    if (parts.empty()) return {};
    for (const Appender& loop : loops) make_pile(loop, nodes_[last]);
    for (const size_t link : chain) {
      if (link != last && !is(nodes_[link], "Loop")) nodes_[link].op_type.clear();
    }
    nodes_[last].inputs.assign(parts.rbegin(), parts.rend());
    nodes_[last].attributes[kFromLoops] = std::vector(from_loops.rbegin(), from_loops.rend());
    return chain;
  }

 private:
  static const Subgraph& body_of(const Node& loop) { return *std::get<Body>(loop.attributes.at("body")); }

  [[nodiscard]] std::optional<Appender> find_appender(size_t number, const std::string& name) const {
    const Node& loop = nodes_[number];
    if (!is(loop, "Loop")) return std::nullopt;
    const Subgraph& body = body_of(loop);
    const auto carried = std::ranges::find(loop.outputs, name, &ValueInfo::name) - loop.outputs.begin();
    const auto place = static_cast<size_t>(carried);
    if (place + 2 >= std::min(body.inputs.size(), loop.inputs.size()) || place + 1 >= body.outputs.size()) {
      return std::nullopt;
    }
    Counts reads;
    count_reads(body, reads);
    const std::string& before = body.inputs[2 + place].name;
    const std::string& after = body.outputs[1 + place].name;
    const auto insert = std::ranges::find_if(body.nodes, [&](const Node& node) {
      return appends(node) && node.inputs.front().name == before && node.outputs.front().name == after;
    });
    if (insert == body.nodes.end() || reads[before] != 1 || reads[after] != 1) return std::nullopt;
    return Appender{number, carried, insert - body.nodes.begin()};
  }

  /// Turns the carried sequence into the Loop's last scan output.
  void make_pile(const Appender& appender, const Node& join) {
    Node& loop = nodes_[appender.loop];
    auto body = std::make_shared<Subgraph>(body_of(loop));
    const ValueInfo element = (body->nodes.begin() + appender.insert)->inputs[1];
    body->nodes.erase(body->nodes.begin() + appender.insert);
    body->inputs.erase(body->inputs.begin() + 2 + appender.carried);
    body->outputs.erase(body->outputs.begin() + 1 + appender.carried);
    body->outputs.push_back(element);
    loop.attributes["body"] = Body(std::move(body));
    loop.inputs.erase(loop.inputs.begin() + 2 + appender.carried);
    std::rotate(loop.outputs.begin() + appender.carried, loop.outputs.begin() + appender.carried + 1,
                loop.outputs.end());
    loop.outputs.back().type = element.type;
    for (const auto& [own, joins] : {std::pair{kSequenceAxes, "axis"}, {kSequenceNewAxes, "new_axis"}}) {
      const auto given = join.attributes.find(joins);
      Attribute& list = loop.attributes.try_emplace(own, std::vector<int64_t>()).first->second;
      std::get<std::vector<int64_t>>(list).push_back(given == join.attributes.end() ? 0
                                                                                    : std::get<int64_t>(given->second));
    }
  }

  std::vector<Node>& nodes_;
  Counts reads_;
  Counts producers_;
};

}  // namespace

std::vector<Chain> join_sequences(Subgraph& graph) {
  std::vector<Chain> chains;
  std::optional<Joiner> joiner;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    if (!is(graph.nodes[i], "ConcatFromSequence")) continue;
    if (!joiner) joiner.emplace(graph);
    if (Chain chain = joiner->join(i); !chain.empty()) chains.push_back(std::move(chain));
  }
  return chains;
}

}  // namespace ortvk::ops
