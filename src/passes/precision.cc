#include <algorithm>

#include "ir/primitives.h"
#include "ir/rewrite.h"
#include "passes/passes.h"
#include "passes/uses.h"

namespace ortvk::passes {

using ir::DType;
using ir::Expr;
using ir::Node;

namespace {

/// A shorter sum does not fill a matrix, and is often geometry, such as positions times frequencies.
constexpr int64_t kFewestRoundedTerms = 16;
constexpr int kTf32Bits = 11;

void allow_rounding(Node& node) {
  if (auto* product = std::get_if<ir::Product>(&node.op); product != nullptr && !product->half) {
    product->half = product->a.type() == DType::kF32 && !product->full_precision &&
                    ir::product(product->extents) >= kFewestRoundedTerms;
  }
  if (auto* attention = std::get_if<ir::Attention>(&node.op))
    attention->half |= attention->features >= kFewestRoundedTerms;
}

/// Whether all that `reader` does with the value is to round it, as an operand of its matrices.
bool only_rounds(const Node& reader, ir::ValueId value) {
  if (!ir::rounds_operands(reader.op)) return false;
  const std::vector<Expr> operands = ir::matrix_operands(reader.op);
  const std::vector<const Expr*> expressions = reader.expressions();
  for (size_t i = 0; i < expressions.size(); ++i) {
    for (const Expr& load : ir::loads_in(*expressions[i])) {
      if (load->id == value && !(i < operands.size() && same(load, operands[i]))) return false;
    }
  }
  return true;
}

}  // namespace

void choose_precision(ir::Graph& graph, const Settings& settings) {
  const Uses uses(graph);
  if (settings.half_products) {
    for (const ir::ValueId value : uses.order()) allow_rounding(graph[value]);
  }
  for (const ir::ValueId value : uses.order()) {
    Node& node = graph[value];
    if (auto* product = std::get_if<ir::Product>(&node.op)) {
      product->half_sums = product->half && settings.half_sums;
      if (settings.tf32_products && !product->full_precision)
        product->significand = std::min(product->significand, kTf32Bits);
    }
    if (!node.is_computed() || uses.is_output(value)) continue;
    // Statistics, such as the variance of a norm whose rows are not contiguous, may not fit float16.
    const auto* reduce = std::get_if<ir::Reduce>(&node.op);
    if (reduce != nullptr && reduce->reduction == ir::Reduction::kSum) node.type = arithmetic_type(node.type);
    const auto rounds = [&](ir::ValueId reader) { return only_rounds(graph[reader], value); };
    if (node.type == DType::kF32 && std::ranges::all_of(uses.readers(value), rounds)) node.type = DType::kF16;
  }
}

}  // namespace ortvk::passes
