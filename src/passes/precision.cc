#include "passes/passes.h"
#include "passes/uses.h"

namespace ortvk::passes {

using ir::DType;
using ir::Expr;
using ir::Node;

namespace {

/// The operands that go to matrix hardware, which rounds them to float16. Where `allow` holds, all products' do.
std::vector<Expr> half_operands(Node& node, bool allow) {
  if (auto* product = std::get_if<ir::Product>(&node.op)) {
    product->half |= allow && product->a.type() == DType::kF32;
    if (product->half) return {product->a, product->b};
  }
  if (auto* attention = std::get_if<ir::Attention>(&node.op)) {
    attention->half |= allow;
    if (attention->half) return {attention->query, attention->key, attention->value};
  }
  return {};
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
    // A tensor that a product rounds anyway might as well be stored that way.
    for (const Expr& operand : half_operands(node, settings.half_products)) {
      if (operand.op() != ir::Op::kLoad || uses.is_output(operand->id)) continue;
      Node& source = graph[operand->id];
      if (source.is_computed() && source.type == DType::kF32) source.type = DType::kF16;
    }
  }
}

}  // namespace ortvk::passes
