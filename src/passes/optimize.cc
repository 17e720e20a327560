#include <algorithm>
#include <bit>
#include <string>

#include "ir/error.h"
#include "ir/polynomial.h"
#include "ir/rewrite.h"
#include "passes/passes.h"

namespace ortvk::passes {
namespace {

/// Whether a coordinate divides too large a position, made of several axes, as that of a Reshape may.
bool divides_too_much(const ir::Size& coordinate, const ir::Index& last) {
  for (const ir::Term& term : coordinate.terms()) {
    for (const ir::AtomPtr& atom : term.factors) {
      if (atom->kind != ir::Atom::Kind::kQuotient && atom->kind != ir::Atom::Kind::kRemainder) continue;
      if (atom->dependence.memory || std::popcount(atom->a.dependence().axes) < 2) continue;
      if (to_size(ir::substitute(value_of(atom->a), last)) > ir::kMaxElements) return true;
      if (divides_too_much(atom->a, last)) return true;
    }
  }
  return false;
}

bool is_empty(const ir::Node& node) {
  return std::ranges::any_of(node.shape, [](const ir::Size& extent) { return extent == 0; });
}

bool regroups_too_much(const ir::Node& node) {
  if (!node.is<ir::Map>() || node.result.op() != ir::Op::kLoad) return false;
  ir::Index last;
  for (const ir::Size& extent : node.shape) last.push_back(extent - 1);
  return std::ranges::any_of(node.result->sizes, [&](const ir::Size& size) { return divides_too_much(size, last); }) &&
         !is_empty(node);
}

}  // namespace

void check_index_range(const ir::Graph& graph) {
  for (const ir::ValueId value : graph.order()) {
    const ir::Node& node = graph[value];
    if (node.origin < 0) continue;
    const std::string& name = graph.origins.at(static_cast<size_t>(node.origin)).name;
    const auto too_long = [](const ir::Size& extent) { return extent > ir::kMaxElements; };
    if (std::ranges::any_of(node.shape, too_long) || regroups_too_much(node)) {
      fail("node '", name, "' has a tensor of ", node.type, node.shape, ", and the limit is ", ir::kMaxElements,
           " elements");
    }
    // These count along all their further axes with one index.
    if (!node.is<ir::Reduce>() && !node.is<ir::Product>() && !node.is<ir::Scatter>()) continue;
    const ir::Shape domain = node.domain();
    const ir::Shape further(domain.begin() + std::ssize(node.shape), domain.end());
    if (too_long(ir::product(further)) && !is_empty(node)) {
      fail("node '", name, "' combines ", further, " terms, and the limit is ", ir::kMaxElements);
    }
  }
}

void optimize(ir::Graph& graph, const Settings& settings) {
  check_index_range(graph);
  spell_wide_attention(graph, settings);
  choose_layouts(graph);
  recognize_rows(graph, settings);
  recognize_attention(graph, settings);
  recognize_integer_products(graph, settings);
  fuse(graph, settings);
  place_outputs(graph);
  choose_precision(graph, settings);
  lay_masks(graph, settings);
  pack_weights(graph, settings);
  join_projections(graph, settings);
  choose_formats(graph, settings);
  quantize_activations(graph, settings);
  fuse_gemv(graph, settings);
  mark_late_sums(graph);
}

}  // namespace ortvk::passes
