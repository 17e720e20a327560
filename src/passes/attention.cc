#include <algorithm>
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

/// How many maps may lie between one product and the softmax, and between that and the other.
constexpr int kLongestChain = 8;

Expr without_rounding(Expr x) {
  while (x.op() == Op::kCast && x.type() == ir::DType::kF32 && x.operand(0).type() == ir::DType::kF32) x = x.operand(0);
  return x;
}

/// The scores, if the node is a softmax over its last axis.
std::optional<Expr> softmax_input(const Node& node) {
  const auto* rows = std::get_if<ir::Rows>(&node.op);
  if (rows == nullptr || rows->stages.size() != 2 || rows->row_rank + 1 != node.shape.size()) return std::nullopt;
  if (rows->stages[0].reduction != ir::Reduction::kMax || rows->stages[1].reduction != ir::Reduction::kSum) {
    return std::nullopt;
  }
  const Expr& scores = rows->stages[0].term;
  const Expr weight = exp(scores - ir::local(0, ir::DType::kF32));
  const Expr total = ir::local(1, ir::DType::kF32);
  const bool normalises = same(node.result, weight * reciprocal(total)) || same(node.result, weight / total);
  return same(rows->stages[1].term, weight) && normalises ? std::optional(scores) : std::nullopt;
}

class Matcher {
 public:
  Matcher(const ir::Graph& graph, const Uses& uses, ValueId value)
      : graph_(graph), uses_(uses), node_(graph[value]), rank_(node_.shape.size()), inside_{value} {}

  std::optional<Node> match(const Settings& settings) {
    const ir::Product weighted = std::get<ir::Product>(node_.op);
    if (rank_ < 2 || weighted.extents.size() != 1 || !node_.shape.back().is_constant()) return std::nullopt;
    if (weighted.a.dependence().on_axis(rank_ - 1) || weighted.b.dependence().on_axis(rank_ - 2)) return std::nullopt;
    attention_.keys = weighted.extents.front();
    attention_.value = weighted.b;
    attention_.half = weighted.half;
    const auto scores = match_weights(weighted.a);
    if (!scores || !match_scores(*scores)) return std::nullopt;
    if (!settings.fits_attention(attention_.features) || !settings.fits_attention(node_.shape.back().offset()))
      return std::nullopt;
    node_.op = attention_;
    return node_;
  }

 private:
  /// Whether the attention can take over a node, because nothing else reads it. If so it counts as taken.
  bool take(ValueId value) {
    for (const ValueId reader : uses_.readers(value)) {
      if (std::find(inside_.begin(), inside_.end(), reader) == inside_.end()) return false;
    }
    if (uses_.is_output(value)) return false;
    inside_.push_back(value);
    node_.absorb_origins(graph_[value]);
    return true;
  }

  /// Looks through the maps of which `expr` is the only reader.
  Expr expand(Expr expr, const std::function<bool(const Expr&)>& wanted) {
    for (int step = 0; step < kLongestChain; ++step) {
      Expr wider = inline_maps(graph_, node_, expr, [&](const Expr& load) { return wanted(load) && take(load->id); });
      if (same(wider, expr)) break;
      expr = std::move(wider);
    }
    return expr;
  }

  std::optional<Expr> match_weights(const Expr& operand) {
    Expr weights = without_rounding(expand(operand, [](const Expr&) { return true; }));
    if (weights.op() == Op::kSelect && weights.operand(1).is(0) &&
        same(weights.operand(0), is_nan(weights.operand(2)))) {
      attention_.zero_rows = ir::ZeroRows::kNaN;
      weights = without_rounding(weights.operand(2));
    }
    if (weights.op() != Op::kLoad || !weights.operand(0).is(1)) return std::nullopt;
    const Node& softmax = graph_[weights->id];
    const auto scores = softmax_input(softmax);
    if (!scores || !same(weights->sizes.back(), ir::Size::axis(rank_, attention_.keys))) return std::nullopt;
    for (size_t i = 0; i + 1 < weights->sizes.size(); ++i) {
      if (weights->sizes[i].dependence().on_axis(rank_)) return std::nullopt;
    }
    if (softmax.shape.back() != attention_.keys || !take(weights->id)) return std::nullopt;
    return ir::substitute(*scores, weights->sizes);
  }

  bool match_scores(const Expr& scores) {
    const Expr expanded = expand(scores, [&](const Expr& load) { return load.dependence().on_axis(rank_); });
    for (const Expr& load : ir::loads_in(expanded)) {
      const Node& source = graph_[load->id];
      const auto* dots = std::get_if<ir::Product>(&source.op);
      if (dots == nullptr || !load.operand(0).is(1) || dots->extents.size() != 1 || !dots->extents[0].is_constant()) {
        continue;
      }
      const ir::Index axes = ir::joined(load->sizes, ir::axes_over(dots->extents, rank_ + 1));
      Expr query = ir::substitute(dots->a, axes);
      Expr key = ir::substitute(dots->b, axes);
      if (query.dependence().on_axis(rank_)) std::swap(query, key);
      if (query.dependence().on_axis(rank_) || key.dependence().on_axis(rank_ - 2) || query.type() != ir::DType::kF32 ||
          !take(load->id)) {
        continue;
      }
      Expr dot = ir::local(0, ir::DType::kF32);
      attention_.query = without_scale(query, dot);
      attention_.key = without_scale(key, dot);
      attention_.features = dots->extents[0].offset();
      attention_.half &= dots->half;
      const Expr result = ir::replace(ir::substitute(source.result, axes), ir::local(0, ir::DType::kF32), dot);
      attention_.score = ir::replace(expanded, load, result);
      return true;
    }
    return false;
  }

  /// Moves a uniform factor from a query or a key to their dot product, so that the operand loads as it is stored.
  Expr without_scale(const Expr& operand, Expr& dot) {
    if (operand.op() != Op::kLoad || !operand.operand(0).is(1) || !graph_[operand->id].is<ir::Map>()) return operand;
    const Expr scaled = element_at(operand, graph_[operand->id].result);
    if (scaled.op() != Op::kMultiply && scaled.op() != Op::kDivide) return operand;
    const size_t factor = scaled.op() == Op::kMultiply && scaled.operand(0).dependence().uniform() ? 0 : 1;
    if (!scaled.operand(factor).dependence().uniform() || !take(operand->id)) return operand;
    dot = dot * (scaled.op() == Op::kDivide ? 1 / scaled.operand(factor) : scaled.operand(factor));
    return scaled.operand(1 - factor);
  }

  const ir::Graph& graph_;
  const Uses& uses_;
  Node node_;
  size_t rank_;
  std::vector<ValueId> inside_;
  ir::Attention attention_;
};

}  // namespace

void recognize_attention(ir::Graph& graph, const Settings& settings) {
  Uses uses(graph);
  for (const ValueId value : uses.order()) {
    if (!graph[value].is<ir::Product>()) continue;
    if (auto attention = Matcher(graph, uses, value).match(settings)) {
      uses.replace(graph, value, std::move(*attention));
    }
  }
}

}  // namespace ortvk::passes
