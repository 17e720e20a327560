// Replacing a load by the computation of the element that it reads, and what that costs.
#pragma once

#include <functional>
#include <span>

#include "ir/graph.h"

namespace ortvk::passes {

/// Roughly the instructions that one evaluation takes.
int cost_of(const ir::Expr& expr);

/// Whether the expression only moves one tensor's elements, perhaps padding or converting them.
bool is_move(const ir::Expr& expr);

/// Whether a node costs its readers nothing if they compute it themselves: it moves elements, or reads no memory.
bool is_view(const ir::Node& node);

/// What `load` reads, given the expression `element` for its tensor.
ir::Expr element_at(const ir::Expr& load, const ir::Expr& element);

/// Replaces the loads of maps in `expr` that `wanted` accepts, and credits `reader` with their origins.
ir::Expr inline_maps(const ir::Graph& graph, ir::Node& reader, const ir::Expr& expr,
                     const std::function<bool(const ir::Expr& load)>& wanted);

/// Inlines the views that a node reads, but those that a convolution is better off finding copied.
void inline_views(const ir::Graph& graph, ir::Node& reader);

/// Whether `load` reads a tensor of as many elements as `shape` has, in the same order.
bool reads_in_order(const ir::Graph& graph, const ir::Expr& load, const ir::Shape& shape);

/// If `load` reads each element of a constant exactly once over `domain`, notes that the constant can be rebuilt from
/// `element`, which gives the same at any axes.
void record_inverse(ir::Graph& graph, const ir::Expr& load, const ir::Shape& domain,
                    const std::function<ir::Expr(const ir::Index&)>& element, bool exact = true);

/// Turns `value` into a map that reads `source` at `index`.
void redirect(ir::Graph& graph, ir::ValueId value, ir::ValueId source, ir::Index index);

/// The number of elements if every symbol had the same middling value. It leaves no guard, and knows nothing of the
/// first run, so what it steers rounds alike in every session.
double typical_count(std::span<const ir::Size> extents);

}  // namespace ortvk::passes
