#include "ir/polynomial.h"
#include "ir/rewrite.h"
#include "passes/inlining.h"
#include "passes/passes.h"

namespace ortvk::passes {

using ir::Expr;
using ir::Size;

namespace {

constexpr int kWidestLoadBits = 128;
/// With more, a thread's part of the row would lie too far from its neighbour's to load well.
constexpr int64_t kCodesInLoad = 16;

/// A product's second operand, as a matrix of its last axis by its depth.
class Matrix {
 public:
  Matrix(ir::Graph& graph, const ir::Node& node)
      : graph_(graph), domain_(node.domain()), column_(node.shape.size() - 1), depth_(domain_.back().offset()) {}

  /// Gives a quantised weight the layout of MatMulNBits, however the model has it.
  [[nodiscard]] Expr packed(const Expr& weight) {
    if (weight.op() != ir::Op::kDequantize || !is_weight(weight.operand(0)) || !is_in_blocks(weight)) return weight;
    const auto in_lines = [&](const Expr& part) -> std::optional<Expr> {
      const auto stride = is_weight(part) ? ir::stride_of(graph_.position(part), column_) : std::nullopt;
      if (!stride || !stride->is(1)) return std::nullopt;
      int64_t block = kCodesInLoad;
      while (block < depth_ && same(at(part, 2 * block, 0), at(part, 2 * block, block))) block *= 2;
      return copy(part, block, 1);
    };
    const Expr& codes = weight.operand(0);
    return dequantized(pitch_of(codes, kCodesInLoad) ? codes : copy(codes, 1, kCodesInLoad),
                       ir::transform(weight.operand(1), in_lines), ir::transform(weight.operand(2), in_lines));
  }

  [[nodiscard]] std::optional<ir::Format> format_of(const Expr& operand) const {
    const bool is_quantized = operand.op() == ir::Op::kDequantize;
    const Expr& load = is_quantized ? operand.operand(0) : operand;
    if (load.op() != ir::Op::kLoad) return std::nullopt;
    const ir::DType type = graph_[load->id].type;
    const int64_t width = is_quantized ? kCodesInLoad : kWidestLoadBits / bits(type);
    if (type == ir::DType::kF16 && is_paired(load)) return ir::Format{type, depth_, width, false, true};
    const auto pitch = pitch_of(load, width);
    // A last load may reach past the depth only with codes, which are never NaN.
    const bool suits = is_quantized ? is_in_blocks(operand)
                                    : (type == ir::DType::kF16 || type == ir::DType::kF32) && depth_ % width == 0;
    return pitch && suits ? std::optional(ir::Format{type, *pitch, width, is_routed(load)}) : std::nullopt;
  }

 private:
  [[nodiscard]] uint64_t own_axes() const { return uint64_t{3} << column_; }
  [[nodiscard]] bool is_weight(const Expr& x) const {
    return x.op() == ir::Op::kLoad && is_move(x) && graph_[x->id].is<ir::Constant>() && x.operand(0).is(1) &&
           x.dependence().axes == own_axes() && !ir::has_symbols(x);
  }

  /// Whether the load is of a weight in which each row's matrix starts at a place that is read from memory.
  [[nodiscard]] bool is_routed(const Expr& load) const {
    if (load.op() != ir::Op::kLoad || !graph_[load->id].is<ir::Constant>()) return false;
    const ir::Dependence on = graph_.position(load).dependence();
    for (size_t axis = 0; axis < column_; ++axis) {
      if (!on.on_axis(axis) && !domain_[axis].is(1)) return false;
    }
    return on.memory;
  }

  [[nodiscard]] bool is_paired(const Expr& load) const {
    constexpr int64_t kTerms = ir::Format::kPairedTerms;
    const ir::Index axes = ir::axes_over(domain_);
    const Size& line = axes[column_];
    const Size position =
        (line / 2 * depth_ + axes.back() / kTerms * kTerms) * 2 + line % 2 * kTerms + axes.back() % kTerms;
    return load.operand(0).is(1) && depth_ % kTerms == 0 && same(graph_.position(load), position);
  }

  /// `x` at one place in each block of the depth.
  [[nodiscard]] Expr at(const Expr& x, int64_t block, int64_t place) const {
    ir::Index axes = ir::axes_over(domain_);
    axes.back() = Size::axis(column_ + 1, ceil_div(domain_.back(), block)) * block + place;
    return ir::substitute(x, axes);
  }

  /// Whether all the codes of a load, in all rows of one matrix, share their zero and their scale.
  [[nodiscard]] bool is_in_blocks(const Expr& weight) const {
    const Expr parameters = weight.operand(1) - weight.operand(2);
    const Expr first = at(parameters, kCodesInLoad, 0);
    for (int64_t place = 1; place < kCodesInLoad; ++place) {
      if (!same(first, at(parameters, kCodesInLoad, place))) return false;
    }
    return bits(weight.operand(0).type()) <= 8 &&
           ((weight.dependence().axes & ~own_axes()) == 0 || is_routed(weight.operand(0)));
  }

  /// Nothing unless the load runs along whole lines, each a multiple of `width`.
  [[nodiscard]] std::optional<int64_t> pitch_of(const Expr& load, int64_t width) const {
    const ir::Index axes = ir::axes_over(domain_);
    const Size position = graph_.position(load);
    const Size pitch = ir::stride_of(position, column_).value_or(1);
    const Size start = position - (axes[column_] * pitch + axes.back());
    const bool suits =
        load.operand(0).is(1) && pitch.is_constant() && pitch.offset() % width == 0 &&
        (is_routed(load) ? (start.dependence().axes & own_axes()) == 0 && is_multiple(start, width) : start.is(0));
    const bool holds_last_load =
        depth_ % width == 0 || same(ir::product(graph_[load->id].shape), domain_[column_] * pitch);
    return suits && holds_last_load ? std::optional(pitch.offset()) : std::nullopt;
  }

  /// Stores one element for each block as [columns, blocks], and loads from there.
  Expr copy(const Expr& load, int64_t block, int64_t alignment) {
    const ir::Shape shape{domain_[column_], round_up(ceil_div(domain_.back(), block), alignment)};
    const ir::Index own = ir::axes_over(shape);
    const ir::Index source = ir::joined(ir::Index(column_), ir::Index{own[0], own[1] * block});
    const Expr element = ir::when(below(source.back(), depth_), ir::substitute(load, source));
    const ir::ValueId copied =
        graph_.add({.type = graph_[load->id].type, .shape = shape, .op = ir::Map{}, .result = element});
    const auto load_at = [&](const ir::Index& axes) {
      return graph_.load(copied, {axes[column_], axes.back() / block});
    };
    if (block == 1) record_inverse(graph_, load, domain_, load_at);
    return load_at(ir::axes_over(domain_));
  }

  ir::Graph& graph_;
  ir::Shape domain_;
  size_t column_;
  int64_t depth_;
};

}  // namespace

void choose_formats(ir::Graph& graph, const Settings& settings) {
  for (const ir::ValueId value : graph.order()) {
    ir::Node& node = graph[value];
    auto* product = std::get_if<ir::Product>(&node.op);
    if (product == nullptr || node.shape.empty() || product->extents.size() != 1) continue;
    const Size& depth = product->extents.front();
    if (!depth.is_constant() || depth.offset() < settings.tuning.gemv_depth || !node.shape.back().is_constant() ||
        product->a.type() != ir::DType::kF32 || product->a.dependence().on_axis(node.shape.size() - 1)) {
      continue;
    }
    Matrix matrix(graph, node);
    product->b = matrix.packed(product->b);
    product->format = matrix.format_of(product->b);
  }
}

}  // namespace ortvk::passes
