#include <algorithm>
#include <set>
#include <utility>

#include "ir/primitives.h"
#include "ir/rewrite.h"
#include "passes/inlining.h"
#include "passes/passes.h"
#include "passes/uses.h"

namespace ortvk::passes {

using ir::Expr;
using ir::Node;
using ir::ValueId;

namespace {

/// Limits on one fused expression, which bound the time to compile it and the depth of any walk over it.
constexpr int kCostliestFusion = 200;
constexpr size_t kMostOperands = 12;
/// A map this cheap is computed again at each use rather than stored.
constexpr int kCheap = 6;
/// How many times over a costlier map may be computed.
constexpr double kMostRepeats = 4;

/// A map, moved to the axes of a primitive that it reads.
struct Epilogue {
  ValueId producer = 0;
  Expr element;  ///< Stands for the producer's element in `result`.
  Expr result;
  ir::Index index;  ///< Where the map then finds its own elements.
};

class Fuser {
 public:
  Fuser(ir::Graph& graph, gpu::Fusion policy) : graph_(graph), policy_(policy), uses_(graph) {}

  /// Inlines each map all of whose readers end up in one map.
  void join_maps() {
    std::vector<ValueId> root(graph_.size());
    const auto root_of = [&](ValueId value) -> ValueId& { return root[static_cast<size_t>(value)]; };
    for (auto value = uses_.order().rbegin(); value != uses_.order().rend(); ++value) {
      const auto& readers = uses_.readers(*value);
      const auto joins = [&](ValueId reader) {
        // A mere change of layout must not take an activation away from the primitive that could apply it.
        // Nor must anything take a quantisation away, which lets it store bytes.
        const Node& map = graph_[*value];
        if ((is_view(graph_[reader]) || is_bytes(map)) && map.is<ir::Map>() && find_epilogue(map)) return false;
        return graph_[reader].is<ir::Map>() && root_of(reader) == root_of(readers.front()) &&
               is_worth_inlining(*value, graph_[reader]);
      };
      const bool inlined = !uses_.is_output(*value) && std::all_of(readers.begin(), readers.end(), joins);
      root_of(*value) = inlined ? root_of(readers.front()) : *value;
    }
    for (const ValueId value : uses_.order()) {
      if (graph_[value].is<ir::Map>()) inline_into(value, [&](ValueId operand) { return root_of(operand) != operand; });
    }
  }

  /// Makes each map that reads a primitive's elements in order into that primitive's epilogue.
  void join_epilogues() {
    for (const ValueId value : uses_.order()) {
      if (!uses_.is_live(value)) continue;
      inline_into(value, [](ValueId) { return false; });
      if (!graph_[value].is<ir::Map>() || is_reshape(graph_[value]) || is_better_a_prologue(value)) continue;
      if (const auto epilogue = find_epilogue(graph_[value])) join_epilogue(value, *epilogue);
    }
  }

  /// Inlines the maps that are left into the reductions and products that read them.
  void join_prologues() {
    for (const ValueId value : uses_.order()) {
      if (!uses_.is_live(value) || graph_[value].is<ir::Map>()) continue;
      inline_into(value, [&](ValueId operand) {
        return uses_.is_private(operand) && is_worth_inlining(operand, graph_[value]);
      });
    }
  }

 private:
  [[nodiscard]] bool is_reshape(const Node& node) const {
    return reads_in_order(graph_, node.result, node.shape) && graph_[node.result->id].type == node.type;
  }

  static bool is_bytes(const Node& node) { return is_integer(node.type) && bits(node.type) == 8; }

  /// Whether a map only widens bytes, for a reduction that can do so as it reads them.
  [[nodiscard]] bool is_better_a_prologue(ValueId value) const {
    if (graph_[value].result.op() != ir::Op::kDequantize || !uses_.is_private(value)) return false;
    const Node& reader = graph_[uses_.readers(value).front()];
    return reader.is<ir::Reduce>() && is_worth_inlining(value, reader);
  }

  [[nodiscard]] bool allows(const Node& producer, const Node& reader) const {
    if (policy_ == gpu::Fusion::kAll || producer.origin == reader.origin || is_view(reader)) return true;
    // A norm's scale and bias are part of it, however it is spelled.
    if (producer.is<ir::Rows>() && is_affine_by_constants(reader)) return true;
    const auto role = [&](const Node& node) { return graph_.origins.at(static_cast<size_t>(node.origin)).role; };
    const auto is_of_pair = [&](int origin) { return origin == producer.origin || origin == reader.origin; };
    if (!std::all_of(reader.origins.begin(), reader.origins.end(), is_of_pair)) return false;
    return policy_ == gpu::Fusion::kBasic && role(reader) == ir::Role::kRectifier &&
           (role(producer) == ir::Role::kLinear || role(producer) == ir::Role::kAddition);
  }

  [[nodiscard]] bool is_affine_by_constants(const Node& node) const {
    const auto is_weight = [&](const Expr& x) { return x.op() == ir::Op::kLoad && graph_[x->id].is<ir::Constant>(); };
    return (node.result.op() == ir::Op::kAdd || node.result.op() == ir::Op::kMultiply) &&
           std::any_of(node.result->operands.begin(), node.result->operands.end(), is_weight);
  }

  [[nodiscard]] bool is_worth_inlining(ValueId value, const Node& reader) const {
    const Node& producer = graph_[value];
    if (!producer.is<ir::Map>() || is_view(producer)) return false;
    // A product's operands are computed once for each tile, and only a plain load of them runs at full speed.
    for (const Expr& operand : ir::matrix_operands(reader.op)) {
      if (!loads_of(value, operand).empty()) return expands_weights(producer);
    }
    if (!allows(producer, reader)) return false;
    if (policy_ != gpu::Fusion::kAll && producer.origin != reader.origin && !uses_.is_private(value)) return false;
    if (cost_of(producer.result) <= kCheap) return true;
    if (reader.is<ir::DeltaRule>()) return false;  // Each column of the state reads all of a step's operands.
    ir::HashSet loads;
    for (const Expr* expr : reader.expressions()) {
      for (const Expr& load : loads_of(value, *expr)) loads.insert(load.hash());
    }
    const ir::Shape domain = reader.is<ir::Reduce>() || reader.is<ir::Suppress>() ? reader.domain() : reader.shape;
    return static_cast<double>(loads.size()) * typical_count(domain) <= kMostRepeats * typical_count(producer.shape);
  }

  /// Whether the map turns narrow weights into wide ones, which must then never be stored, whatever the policy.
  [[nodiscard]] bool expands_weights(const Node& map) const {
    const auto operands = map.operands();
    const auto is_weight = [&](ValueId value) { return graph_[value].is<ir::Constant>(); };
    const auto is_narrow = [&](ValueId value) { return bits(graph_[value].type) < bits(map.type); };
    return std::all_of(operands.begin(), operands.end(), is_weight) &&
           std::any_of(operands.begin(), operands.end(), is_narrow);
  }

  static std::vector<Expr> loads_of(ValueId value, const Expr& expr) {
    std::vector<Expr> loads = ir::loads_in(expr);
    std::erase_if(loads, [&](const Expr& load) { return load->id != value; });
    return loads;
  }

  static bool is_small(const Node& node) {
    const auto expressions = node.expressions();
    return node.operands().size() <= kMostOperands &&
           std::all_of(expressions.begin(), expressions.end(),
                       [](const Expr* expr) { return cost_of(*expr) <= kCostliestFusion; });
  }

  /// Inlines the views that `value` reads, and of the other maps those that `wanted` names, as far as limits allow.
  void inline_into(ValueId value, const std::function<bool(ValueId)>& wanted) {
    Node node = graph_[value];
    if (!node.is_computed()) return;
    inline_views(graph_, node);
    for (const ValueId operand : node.operands()) {
      if (!wanted(operand)) continue;
      Node joined = node;
      for (Expr* expr : joined.expressions()) {
        *expr = inline_maps(graph_, joined, *expr, [&](const Expr& load) { return load->id == operand; });
      }
      if (is_small(joined)) node = std::move(joined);
    }
    uses_.replace(graph_, value, std::move(node));
  }

  /// Of the primitives whose epilogue `map` can become, it takes the one that is computed last.
  [[nodiscard]] std::optional<Epilogue> find_epilogue(const Node& map) const {
    std::optional<Epilogue> found;
    for (const Expr& load : ir::loads_in(map.result)) {
      const Node& producer = graph_[load->id];
      if (!producer.is_computed() || producer.is<ir::Map>() || !uses_.is_private(load->id) || bits(map.type) < 8)
        continue;
      if (!allows(producer, map) || loads_of(load->id, map.result).size() != 1) continue;
      if (found && depth_of(found->producer) >= depth_of(load->id)) continue;
      if (auto epilogue = move_to_producer(map, load)) found = std::move(epilogue);
    }
    return found;
  }

  /// Nothing if the producer's axes do not tell which element of the map they make, and that matters.
  [[nodiscard]] std::optional<Epilogue> move_to_producer(const Node& map, const Expr& load) const {
    const Node& producer = graph_[load->id];
    const Expr element = ir::local(-1, load.type());
    const Expr rest = ir::replace(map.result, load, element);
    if (reads_in_order(graph_, load, map.shape)) {
      const ir::Index place = ir::reindex(ir::axes_over(producer.shape), producer.shape, map.shape);
      return Epilogue{load->id, element, ir::substitute(rest, place),
                      ir::reindex(ir::axes_over(map.shape), map.shape, producer.shape)};
    }
    // A product may as well apply a function of its element alone to the elements that nobody reads.
    const bool moves = producer.is<ir::Product>() && !is_view(map) && is_move(load) && load.operand(0).is(1);
    if (!moves || rest.dependence().axes != 0 || rest.dependence().memory) return std::nullopt;
    return Epilogue{load->id, element, rest, load->sizes};
  }

  [[nodiscard]] size_t depth_of(ValueId value) const {
    size_t depth = 0;
    for (const ValueId operand : graph_[value].operands()) {
      if (graph_[operand].is_computed()) depth = std::max(depth, uses_.rank(operand) + 1);
    }
    return depth;
  }

  void join_epilogue(ValueId value, const Epilogue& epilogue) {
    Node map = graph_[value];
    Node joined = graph_[epilogue.producer];
    joined.result = ir::replace(epilogue.result, epilogue.element, joined.result);
    joined.type = map.type;
    joined.origin = map.origin;
    joined.absorb_origins(map);
    if (!is_small(joined)) return;
    map.result = graph_.load(uses_.add(graph_, std::move(joined), value), epilogue.index);
    map.origins.clear();
    uses_.replace(graph_, value, std::move(map));
  }

  ir::Graph& graph_;
  gpu::Fusion policy_;
  Uses uses_;
};

}  // namespace

void fuse(ir::Graph& graph, const Settings& settings) {
  Fuser(graph, settings.fusion).join_maps();
  Fuser(graph, settings.fusion).join_epilogues();
  Fuser(graph, settings.fusion).join_prologues();
}

void place_outputs(ir::Graph& graph) {
  std::set<ir::ValueId> taken;
  for (const auto& output : graph.outputs) taken.insert(output.value);
  std::set<ir::ValueId> written;
  for (auto& output : graph.outputs) {
    const ir::Node& node = graph[output.value];
    if (node.is<ir::Map>() && reads_in_order(graph, node.result, node.shape)) {
      ir::Node& source = graph[node.result->id];
      if (source.is_computed() && source.type == node.type && taken.insert(node.result->id).second) {
        source.absorb_origins(node);
        output.value = node.result->id;
      }
    }
    const ir::Node& stored = graph[output.value];
    if (stored.is_computed() && written.insert(output.value).second) continue;
    output.value = graph.add({.type = stored.type,
                              .shape = stored.shape,
                              .op = ir::Map{},
                              .result = graph.load(output.value, ir::axes_over(stored.shape)),
                              .origin = stored.origin});
  }
}

}  // namespace ortvk::passes
