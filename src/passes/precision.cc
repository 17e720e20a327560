#include "ir/operands.h"
#include "passes/passes.h"
#include "passes/uses.h"

namespace ortvk::passes {

using ir::DType;
using ir::Expr;
using ir::Node;

namespace {

void allow_rounding(Node& node) {
  if (auto* product = std::get_if<ir::Product>(&node.op)) product->half |= product->a.type() == DType::kF32;
  if (auto* attention = std::get_if<ir::Attention>(&node.op)) attention->half = true;
}

}  // namespace

void choose_precision(ir::Graph& graph, const Settings& settings) {
  const Uses uses(graph);
  for (const ir::ValueId value : uses.order()) {
    Node& node = graph[value];
    // Statistics, such as the variance of a norm whose rows are not contiguous, may not fit float16.
    const auto* reduce = std::get_if<ir::Reduce>(&node.op);
    if (reduce != nullptr && reduce->reduction == ir::Reduction::kSum && !uses.is_output(value)) {
      node.type = arithmetic_type(node.type);
    }
    if (settings.half_products) allow_rounding(node);
    if (!ir::rounds_operands(node.op)) continue;
    // A tensor that a product rounds anyway might as well be stored that way.
    for (const Expr& operand : ir::matrix_operands(node.op)) {
      if (operand.op() != ir::Op::kLoad || uses.is_output(operand->id)) continue;
      Node& source = graph[operand->id];
      if (source.is_computed() && source.type == DType::kF32) source.type = DType::kF16;
    }
  }
}

}  // namespace ortvk::passes
