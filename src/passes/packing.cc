#include <algorithm>
#include <utility>

#include "ir/polynomial.h"
#include "ir/rewrite.h"
#include "passes/inlining.h"
#include "passes/passes.h"

namespace ortvk::passes {

using ir::Expr;
using ir::Index;
using ir::Node;
using ir::Shape;
using ir::Size;
using ir::ValueId;

namespace {

/// Rows of packed weights are padded to so many elements: the widest load of float16, or of bytes.
int64_t row_alignment(ir::DType type) { return is_float(type) ? 8 : 16; }
constexpr int64_t kPairedTerms = ir::Format::kPairedTerms;

/// The axes of a product that a weight's load runs over.
struct WeightAxes {
  std::vector<size_t> lines;  ///< Output axes.
  std::vector<size_t> depth;  ///< All the summed axes.
};

std::optional<WeightAxes> find_weight(const ir::Graph& graph, const Node& node, const Expr& operand) {
  if (operand.op() != ir::Op::kLoad || !is_move(operand) || !graph[operand->id].is<ir::Constant>()) return std::nullopt;
  if (!is_float(operand.type()) && bits(operand.type()) != 8) return std::nullopt;
  const Shape domain = node.domain();
  WeightAxes axes;
  for (size_t axis = 0; axis < domain.size(); ++axis) {
    if (axis < node.shape.size() && !operand.dependence().on_axis(axis)) continue;
    if (!domain[axis].is_constant() || domain[axis].is(0)) return std::nullopt;
    (axis < node.shape.size() ? axes.lines : axes.depth).push_back(axis);
  }
  // A weight that is read through a window or a broadcast would grow, and one that a size selects from would vary.
  const double elements =
      typical_count(ir::permuted(domain, axes.lines)) * typical_count(ir::permuted(domain, axes.depth));
  return elements <= typical_count(graph[operand->id].shape) && !ir::has_symbols(operand) ? std::optional(axes)
                                                                                          : std::nullopt;
}

/// A large window over three channels, as an image has, gathers them one by one. It gets a copy with four side by side,
/// of which the last is zero.
void pad_channels(ir::Graph& graph, Node& node, Expr& operand) {
  constexpr int64_t kChannels = 3;
  constexpr int64_t kFewestTerms = 64;
  Shape& extents = std::get<ir::Product>(node.op).extents;
  const Size terms = ir::product(extents);
  if (!extents.back().is(kChannels) || !terms.is_constant() || terms.offset() < kFewestTerms) return;
  const auto bytes = byte_operand(operand, node.shape.size());
  const Expr load = bytes ? bytes->code : operand;
  const size_t own_axis = node.shape.size() + extents.size() - 1;
  if (load.op() != ir::Op::kLoad || !is_move(load) || load.operand(0).dependence().on_axis(own_axis) ||
      (bytes && (bytes->zero.dependence().axes != 0 || bytes->present.dependence().on_axis(own_axis)))) {
    return;
  }
  const auto has_channel = [&](const Size& coordinate) { return coordinate.dependence().on_axis(own_axis); };
  const auto place = std::ranges::find_if(load->sizes, has_channel) - load->sizes.begin();
  const Node& source = graph[load->id];
  if (std::ranges::count_if(load->sizes, has_channel) != 1 || bits(source.type) < 8 ||
      !same(load->sizes[static_cast<size_t>(place)], Size::axis(own_axis, kChannels)) ||
      !source.shape[static_cast<size_t>(place)].is(kChannels)) {
    return;
  }
  const auto with_last = [&](Index index, const Size& last) {
    index.erase(index.begin() + place);
    index.push_back(last);
    return index;
  };
  const Shape shape = with_last(source.shape, kChannels + 1);
  Index index = ir::axes_over(shape);
  const Expr exists = below(index.back(), kChannels);
  std::rotate(index.begin() + place, index.end() - 1, index.end());
  const Expr element =
      ir::branch(exists, graph.load(load->id, index), cast(bytes ? bytes->zero : Expr(0), load.type()));
  const bool narrows = std::get<ir::Product>(node.op).half && source.type == ir::DType::kF32;
  const ValueId copy =
      graph.add({narrows ? ir::DType::kF16 : source.type, shape, ir::Map{}, element, node.origin, {node.origin}});
  extents.back() = kChannels + 1;
  const Expr padded = graph.load(copy, with_last(load->sizes, Size::axis(own_axis, kChannels + 1)));
  operand = ir::replace(operand, load, ir::when(load.operand(0), padded));
}

/// Packs as [lines, depth], so that a tile or a single row reads along the sum. Where the lanes of a thin product run
/// along a batch axis, as in a depthwise convolution, it is [depth, lines] instead. For direct products, neighbouring
/// lines take turns.
class Packer {
 public:
  /// `other` is the operand that is not the weight. A graph that `decodes` has caches.
  Packer(ir::Graph& graph, Node& node, WeightAxes axes, Expr& other, const Settings& settings, bool decodes)
      : graph_(graph),
        node_(node),
        product_(std::get<ir::Product>(node.op)),
        axes_(std::move(axes)),
        stored_domain_(node.domain()) {
    const ir::ProductAxes roles = axes_of(product_, node.shape);
    if (!is_thin(roles, node.shape) &&
        typical_count(node.shape) >= static_cast<double>(settings.tuning.busy_threads())) {
      pad_channels(graph, node, other);
    }
    domain_ = node.domain();
    depth_first_ = is_thin(roles, node.shape) && !roles.batch.empty();
    depth_ = ir::product(product_.extents);
    const int64_t alignment = row_alignment(product_.a.type());
    padded_depth_ = depth_first_ || depth_ < alignment ? depth_ : round_up(depth_, alignment);
    paired_ = settings.paired_weights && product_.half && !is_thin(roles, node.shape) &&
              has_many_rows(roles, settings.tuning, decodes) && is_multiple(padded_depth_, kPairedTerms) &&
              is_multiple(lines(), 2);
  }

  void pack(Expr& weight, Expr& other) {
    const Expr load = weight;
    const Node& source = graph_[load->id];
    const Shape line_extents = ir::permuted(domain_, axes_.lines);
    const Shape shape =
        paired_ ? Shape{lines() / 2, padded_depth_ / kPairedTerms, 2, kPairedTerms} : arranged(lines(), padded_depth_);
    const Index own = ir::axes_over(shape);
    const Size line = paired_ ? own[0] * 2 + own[2] : own[depth_first_ ? 1 : 0];
    const Size depth = paired_ ? own[1] * kPairedTerms + own[3] : own[depth_first_ ? 0 : 1];
    Index index = ir::joined(Index(node_.shape.size()), ir::unflatten(depth, product_.extents));
    const Index line_index = ir::unflatten(line, line_extents);
    for (size_t i = 0; i < axes_.lines.size(); ++i) index[axes_.lines[i]] = line_index[i];

    const bool narrows = product_.half && source.type == ir::DType::kF32;
    const Expr element =
        ir::when(below(depth, depth_) & below(index.back(), stored_domain_.back()), ir::substitute(load, index));
    if (!narrows && reads_in_order(graph_, element, shape)) return;
    const ValueId packed = graph_.add(
        {.type = narrows ? ir::DType::kF16 : source.type, .shape = shape, .op = ir::Map{}, .result = element});

    const auto load_at = [&](const Index& axes) { return graph_.load(packed, packed_index(axes)); };
    record_inverse(graph_, load, stored_domain_, load_at, !narrows);
    weight = load_at(ir::axes_over(domain_));
    if (!same(padded_depth_, depth_)) pad_sum(packed, weight, other);
  }

 private:
  [[nodiscard]] Size lines() const { return ir::product(ir::permuted(domain_, axes_.lines)); }

  /// A convolution is never a GEMV. Free rows count as many, except in a decoder, and before a weight as large as a
  /// vocabulary's, which may be tied to an embedding table.
  [[nodiscard]] bool has_many_rows(const ir::ProductAxes& roles, const gpu::Tuning& tuning, bool decodes) const {
    const Shape rows = ir::permuted(domain_, roles.rows);
    int64_t fewest = 1;
    for (const Size& extent : rows) fewest *= extent.is_constant() ? extent.offset() : 1;
    return product_.extents.size() > 1 || fewest > tuning.gemv_rows ||
           (!ir::is_static(rows) && !decodes && (lines() * depth_).offset() <= tuning.cached_elements);
  }

  [[nodiscard]] Shape arranged(const Size& line, const Size& depth) const {
    if (paired_) return {line / 2, depth / kPairedTerms, line % 2, depth % kPairedTerms};
    return depth_first_ ? Shape{depth, line} : Shape{line, depth};
  }

  [[nodiscard]] Size gathered(const Index& index, const std::vector<size_t>& axes) const {
    return ir::flatten(ir::permuted(index, axes), ir::permuted(domain_, axes));
  }

  [[nodiscard]] Index packed_index(const Index& index) const {
    return arranged(gathered(index, axes_.lines), gathered(index, axes_.depth));
  }

  /// Lets the sum run over the padding too, so that the weight is read in whole vectors.
  void pad_sum(ValueId packed, Expr& weight, Expr& other) {
    const Size depth = Size::axis(node_.shape.size(), padded_depth_);
    const Index outer = ir::axes_over(node_.shape);
    other = ir::when(below(depth, depth_),
                     ir::substitute(other, ir::joined(outer, ir::unflatten(depth, product_.extents))));
    weight = graph_.load(packed, arranged(gathered(outer, axes_.lines), depth));
    product_.extents = {padded_depth_};
  }

  ir::Graph& graph_;
  Node& node_;
  ir::Product& product_;
  WeightAxes axes_;
  Shape stored_domain_;  ///< Before any channels were added.
  Shape domain_;
  Size depth_;
  Size padded_depth_;
  bool depth_first_ = false;
  bool paired_ = false;
};

}  // namespace

void pack_weights(ir::Graph& graph, const Settings& settings) {
  const std::vector<ValueId> order = graph.order();
  const bool decodes = std::ranges::any_of(order, [&](ValueId value) { return graph[value].is<ir::Append>(); });
  for (const ValueId value : order) {
    Node& node = graph[value];
    auto* product = std::get_if<ir::Product>(&node.op);
    if (product == nullptr) continue;
    const auto packs = [&](Expr& operand, Expr& other) {
      const auto bytes = byte_operand(operand, node.shape.size());
      const Expr stored = bytes && bytes->present.is(1) ? bytes->code : operand;
      auto axes = find_weight(graph, node, stored);
      if (!axes) return false;
      Expr packed = stored;
      Packer(graph, node, std::move(*axes), other, settings, decodes).pack(packed, other);
      operand = ir::replace(operand, stored, packed);
      return true;
    };
    if (!packs(product->b, product->a)) packs(product->a, product->b);
  }
}

}  // namespace ortvk::passes
