// The passes that shorten a decoder's step.
#include <utility>

#include <algorithm>
#include "ir/codes.h"
#include "ir/rewrite.h"
#include "passes/inlining.h"
#include "passes/passes.h"
#include "passes/uses.h"

namespace ortvk::passes {

using ir::DType;
using ir::Expr;
using ir::Node;
using ir::Op;
using ir::ValueId;

namespace {

Expr total(int number) { return ir::local(number, DType::kF32); }

/// A product of factors, parted into those that are the same along a row and the others.
struct Factors {
  Expr of_row = cast(1, DType::kF32);
  Expr of_element = cast(1, DType::kF32);

  /// Returns false if a factor needs both the row's statistic and the element.
  bool add(const Expr& x, size_t element_axis) {
    const ir::Dependence on = x.dependence();
    if (!on.on_axis(element_axis) || !on.locals) {
      Expr& product = on.on_axis(element_axis) ? of_element : of_row;
      product = product * x;
      return true;
    }
    if (x.op() == Op::kCast && x.operand(0).type() == DType::kF32) return add(x.operand(0), element_axis);
    if (x.op() != Op::kMultiply && x.op() != Op::kDivide) return false;
    if (x.op() == Op::kDivide && x.operand(1).dependence().on_axis(element_axis)) return false;
    return add(x.operand(0), element_axis) &&
           add(x.op() == Op::kDivide ? 1 / x.operand(1) : x.operand(1), element_axis);
  }
};

class Joiner {
 public:
  Joiner(const ir::Graph& graph, const Uses& uses, ValueId value)
      : graph_(graph), uses_(uses), node_(graph[value]), product_(std::get<ir::Product>(node_.op)) {}

  /// Nothing if there is nothing to join.
  std::optional<Node> join(bool with_norm) {
    const bool has_sibling = join_sibling();
    if (!(with_norm && join_norm()) && !has_sibling) return std::nullopt;
    return node_;
  }

 private:
  /// Takes in a product of the same row that only the epilogue reads, as the other half of a gated unit.
  bool join_sibling() {
    for (const Expr& load : ir::loads_in(node_.result)) {
      const Node& other = graph_[load->id];
      if (!uses_.is_private(load->id) || !ir::same(other.shape, node_.shape)) continue;
      const auto* sibling = std::get_if<ir::Product>(&other.op);
      if (sibling == nullptr || sibling->format != product_.format || !sibling->has_one_sum() ||
          !same(sibling->a, product_.a) || !ir::same(sibling->extents, product_.extents) ||
          !reads_in_order(graph_, load, node_.shape)) {
        continue;
      }
      product_.gate = sibling->b;
      node_.result = ir::replace(node_.result, load, ir::replace(other.result, total(0), total(1)));
      node_.absorb_origins(other);
      return true;
    }
    return false;
  }

  /// A norm that only scales its row, as an RMS norm does, can scale the sums instead.
  bool join_norm() {
    const Expr load = product_.a;
    if (load.op() != Op::kLoad || !load.operand(0).is(1)) return false;
    const Node& norm = graph_[load->id];
    const auto* rows = std::get_if<ir::Rows>(&norm.op);
    const size_t rank = node_.shape.size();
    if (rows == nullptr || rows->stages.size() != 1 || rows->stages.front().reduction != ir::Reduction::kSum ||
        rows->row_rank + 1 != norm.shape.size() || norm.result.type() != DType::kF32 ||
        !same(load->sizes.back(), ir::Size::axis(rank, product_.extents[0])) ||
        norm.shape.back() != product_.extents[0]) {
      return false;
    }
    for (size_t axis = 0; axis < rows->row_rank; ++axis) {
      if (load->sizes[axis].dependence().on_axis(rank)) return false;
    }
    Factors factors;
    if (!factors.add(ir::substitute(norm.result, load->sizes), rank)) return false;
    const int weights = product_.gate.defined() ? 2 : 1;
    const Expr scale = ir::replace(factors.of_row, total(0), total(weights));
    // In two steps, so that a sum which has been scaled is not taken for one that has not.
    for (int i = 0; i < weights; ++i) node_.result = ir::replace(node_.result, total(i), total(-1 - i));
    for (int i = 0; i < weights; ++i) node_.result = ir::replace(node_.result, total(-1 - i), total(i) * scale);
    product_.a = factors.of_element;
    product_.statistic = ir::substitute(rows->stages.front().term, load->sizes);
    node_.absorb_origins(norm);
    return true;
  }

  const ir::Graph& graph_;
  const Uses& uses_;
  Node node_;
  ir::Product& product_;  ///< Of `node_`.
};

}  // namespace

void fuse_gemv(ir::Graph& graph, const Settings& settings) {
  if (settings.fusion != gpu::Fusion::kAll) return;
  Uses uses(graph);
  for (auto value = uses.order().rbegin(); value != uses.order().rend(); ++value) {
    const Node& node = graph[*value];
    const auto* product = std::get_if<ir::Product>(&node.op);
    if (product == nullptr || !product->format || !uses.is_live(*value)) continue;
    auto joined = Joiner(graph, uses, *value).join(true);
    if (!joined) continue;
    // The number of rows is looked at last, so that it leaves a guard only where it matters.
    const ir::Size rows = ir::product(std::span(node.shape).first(node.shape.size() - 1));
    const gpu::Tuning& tuning = settings.tuning;
    const bool on_matrices = settings.paired_weights && streams_into_matrices(graph, std::get<ir::Product>(joined->op));
    if (rows > tuning.gemv_rows / (on_matrices ? 2 : 1)) {
      // A row that has not been normalised may not fit float16.
      joined = on_matrices ? Joiner(graph, uses, *value).join(false) : std::nullopt;
      if (!joined || rows > 2 * tuning.streamed_rows) continue;
    }
    uses.replace(graph, *value, *std::move(joined));
  }
}

void mark_late_sums(ir::Graph& graph) {
  const std::vector<ir::ValueId> order = graph.order();
  if (std::ranges::none_of(order, [&](ir::ValueId value) { return graph[value].is<ir::Attention>(); })) return;
  for (const ir::ValueId value : order) {
    auto* reduce = std::get_if<ir::Reduce>(&graph[value].op);
    if (reduce == nullptr || reduce->reduction != ir::Reduction::kSum || !is_integer(reduce->term.type())) continue;
    // One workgroup takes each output of a late sum, which suits a mask's rows but not a whole image.
    const auto loads = ir::loads_in(reduce->term);
    reduce->may_be_late = reduce->extents.size() == 1 && loads.size() == 1 && graph[loads[0]->id].is<ir::Input>() &&
                          loads[0]->sizes.size() == 2 &&
                          loads[0]->sizes[1].dependence().on_axis(graph[value].shape.size());
  }
}

}  // namespace ortvk::passes
