#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "ir/rewrite.h"
#include "passes/inlining.h"
#include "passes/passes.h"
#include "passes/uses.h"

namespace ortvk::passes {

using ir::Expr;
using ir::Node;
using ir::Op;
using ir::ValueId;

namespace {

constexpr size_t kLargestRegion = 24;
constexpr size_t kMostStages = 4;

/// Absorbs into one map the reductions over its rows, and the maps between.
class RowsBuilder {
 public:
  RowsBuilder(const ir::Graph& graph, std::set<ValueId> region, Node root, const gpu::Tuning& tuning)
      : graph_(graph), region_(std::move(region)), node_(std::move(root)), tuning_(tuning) {}

  std::optional<Node> build() {
    node_.result = absorb(node_.result);
    if (rows_.stages.empty() || rows_.stages.size() > kMostStages) return std::nullopt;
    node_.op = rows_;
    return node_;
  }

 private:
  Expr absorb(const Expr& expr) {
    return ir::transform(expr, [&](const Expr& part) -> std::optional<Expr> {
      if (part.op() != Op::kLoad || !region_.contains(part->id) || !part.operand(0).is(1)) return std::nullopt;
      if (const auto known = absorbed_.find(part.hash()); known != absorbed_.end()) return known->second;
      const Node& source = graph_[part->id];
      const auto result = source.is<ir::Map>()      ? absorb(element_at(part, source.result))
                          : source.is<ir::Reduce>() ? absorb_reduce(part, source)
                                                    : absorb_rows(part, source);
      if (result) node_.absorb_origins(source);
      return absorbed_.emplace(part.hash(), result).first->second;
    });
  }

  /// Takes the trailing axes of the given extents as the row, if the node has them and agrees with earlier stages.
  std::optional<ir::Index> claim_row(const ir::Shape& extents, const ir::Dependence& of_row_number) {
    const ir::Shape& shape = node_.shape;
    ir::Index columns(extents.size());
    size_t row_rank = shape.size();
    for (size_t i = extents.size(); i-- > 0;) {
      if (extents[i].is(1)) continue;
      while (row_rank > 0 && shape[row_rank - 1].is(1)) --row_rank;
      if (row_rank == 0 || of_row_number.on_axis(row_rank - 1) || shape[row_rank - 1] != extents[i])
        return std::nullopt;
      --row_rank;
      columns[i] = ir::Size::axis(row_rank, shape[row_rank]);
    }
    for (size_t axis = 0; axis < row_rank; ++axis) {
      if (!shape[axis].is(1) && !of_row_number.on_axis(axis)) return std::nullopt;
    }
    if (of_row_number.memory || of_row_number.locals || (has_row_ && row_rank != rows_.row_rank)) return std::nullopt;
    if (ir::product(extents) > tuning_.long_row && ir::product(std::span(shape).first(row_rank)) < tuning_.few_rows)
      return std::nullopt;
    has_row_ = true;
    rows_.row_rank = row_rank;
    return columns;
  }

  Expr add_stage(ir::Reduction reduction, const Expr& term) {
    rows_.stages.push_back({reduction, term});
    return ir::local(static_cast<int>(rows_.stages.size()) - 1, ir::DType::kF32);
  }

  /// `expr` of another node, at this node's `axes`, with its locals renumbered.
  Expr adopt(const Expr& expr, const ir::Index& axes, const std::vector<Expr>& locals) {
    return absorb(ir::transform(ir::substitute(expr, axes), [&](const Expr& part) {
      return part.op() == Op::kLocal ? std::optional(locals.at(static_cast<size_t>(part->id))) : std::nullopt;
    }));
  }

  std::optional<Expr> absorb_reduce(const Expr& load, const Node& source) {
    const auto& reduce = std::get<ir::Reduce>(source.op);
    if (reduce.term.type() != ir::DType::kF32) return std::nullopt;
    ir::Dependence of_row_number;
    for (const ir::Size& coordinate : load->sizes) of_row_number |= coordinate.dependence();
    const auto columns = claim_row(reduce.extents, of_row_number);
    if (!columns) return std::nullopt;
    const ir::Index axes = ir::joined(load->sizes, *columns);
    const Expr total = add_stage(reduce.reduction, adopt(reduce.term, axes, {}));
    return adopt(source.result, axes, {total});
  }

  std::optional<Expr> absorb_rows(const Expr& load, const Node& source) {
    const auto& rows = std::get<ir::Rows>(source.op);
    const auto split = static_cast<std::ptrdiff_t>(rows.row_rank);
    ir::Dependence of_row_number;
    for (size_t i = 0; i < rows.row_rank; ++i) of_row_number |= load->sizes[i].dependence();
    const auto columns = claim_row({source.shape.begin() + split, source.shape.end()}, of_row_number);
    if (!columns) return std::nullopt;
    const ir::Index axes = ir::joined(std::span(load->sizes).first(rows.row_rank), *columns);
    ir::Hash row;
    for (const ir::Size& axis : axes) row.add(axis.hash());
    const auto [locals, is_new] = adopted_stages_.try_emplace(row.add(load->id));
    if (is_new) {
      for (const auto& stage : rows.stages) {
        const Expr total = add_stage(stage.reduction, adopt(stage.term, axes, locals->second));
        locals->second.push_back(total);
      }
    }
    return adopt(source.result, load->sizes, locals->second);
  }

  const ir::Graph& graph_;
  std::set<ValueId> region_;
  Node node_;
  const gpu::Tuning& tuning_;
  ir::Rows rows_;
  bool has_row_ = false;
  ir::HashMap<std::optional<Expr>> absorbed_;
  ir::HashMap<std::vector<Expr>> adopted_stages_;
};

/// The nodes that only `root` needs, from the reductions on. Empty if no new reduction is among them.
std::set<ValueId> find_region(const ir::Graph& graph, const Uses& uses, ValueId root) {
  std::set<ValueId> inside{root};
  std::vector<ValueId> members;
  std::map<size_t, ValueId, std::greater<>> frontier;
  const auto reach = [&](ValueId from) {
    for (const ValueId operand : graph[from].operands()) frontier.emplace(uses.rank(operand), operand);
  };
  const auto is_inside = [&](ValueId reader) { return inside.contains(reader); };
  for (reach(root); !frontier.empty() && members.size() < kLargestRegion; frontier.erase(frontier.begin())) {
    const ValueId value = frontier.begin()->second;
    const Node& node = graph[value];
    const auto& readers = uses.readers(value);
    if (!(node.is<ir::Map>() || node.is<ir::Reduce>() || node.is<ir::Rows>()) || uses.is_output(value) ||
        !std::all_of(readers.begin(), readers.end(), is_inside)) {
      continue;
    }
    inside.insert(value);
    members.push_back(value);
    reach(value);
  }
  std::set<ValueId> region;
  bool has_reduce = false;
  for (auto value = members.rbegin(); value != members.rend(); ++value) {
    const auto operands = graph[*value].operands();
    has_reduce |= graph[*value].is<ir::Reduce>();
    if (!graph[*value].is<ir::Map>() ||
        std::any_of(operands.begin(), operands.end(), [&](ValueId operand) { return region.contains(operand); })) {
      region.insert(*value);
    }
  }
  return has_reduce ? region : std::set<ValueId>();
}

}  // namespace

void recognize_rows(ir::Graph& graph, const Settings& settings) {
  Uses uses(graph);
  std::vector<bool> follows_reduce(graph.size());
  for (const ValueId value : uses.order()) {
    Node& node = graph[value];
    const auto operands = node.operands();
    bool follows = node.is<ir::Map>() && std::any_of(operands.begin(), operands.end(), [&](ValueId operand) {
                     return follows_reduce[static_cast<size_t>(operand)];
                   });
    if (follows) {
      if (auto rows = RowsBuilder(graph, find_region(graph, uses, value), node, settings.tuning).build()) {
        uses.replace(graph, value, std::move(*rows));
        follows = false;
      }
    }
    follows_reduce[static_cast<size_t>(value)] = follows || node.is<ir::Reduce>();
  }
}

}  // namespace ortvk::passes
