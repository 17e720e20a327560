#include "ir/streaming.h"

#include "ir/polynomial.h"
#include "ir/rewrite.h"

namespace ortvk::ir {
namespace {

constexpr int kWidestLoadBits = 128;
/// With more, a thread's part of the row would lie too far from its neighbour's to load well.
constexpr int64_t kCodesInLoad = 16;
/// A shorter sum would leave most of a subgroup idle.
constexpr int64_t kLeastDepth = 64;

bool is_shared_by_load(const Expr& expr, const Node& node, const Size& depth, int64_t width) {
  const Index outer = axes_over(node.shape);
  const Size first = Size::axis(outer.size(), ceil_div(depth, width)) * width;
  const Expr shared = substitute(expr, joined(outer, Index{first}));
  for (int64_t lane = 1; lane < width; ++lane) {
    if (!same(shared, substitute(expr, joined(outer, Index{first + lane})))) return false;
  }
  return true;
}

bool is_same_for_all_rows(const Expr& expr, size_t rank) {
  return (expr.dependence().axes & ((uint64_t{1} << (rank - 1)) - 1)) == 0;
}

}  // namespace

std::optional<StreamedWeight> find_streamed(const Graph& graph, const Node& node, const Expr& weight,
                                            const Size& depth) {
  const size_t rank = node.shape.size();
  StreamedWeight found;
  Expr load = weight;
  if (weight.op() == Op::kMultiply && weight.operand(0).op() == Op::kSubtract &&
      weight.operand(0).operand(0).op() == Op::kCast) {
    load = weight.operand(0).operand(0).operand(0);
    found.zero = weight.operand(0).operand(1);
    found.scale = weight.operand(1);
  }
  if (load.op() != Op::kLoad || !load.operand(0).is(1) || !is_same_for_all_rows(weight, rank)) return std::nullopt;
  found.codes = load->id;
  found.type = graph[load->id].type;
  const TypeSet types = found.scale.defined() ? TypeSet{DType::kU4, DType::kU8} : TypeSet{DType::kF16, DType::kF32};
  const Size position = graph.position(load);
  const auto pitch = stride_of(position, rank - 1);
  if (!types.contains(found.type) || !pitch || !pitch->is_constant() ||
      !same(position, Size::axis(rank - 1, node.shape.back()) * *pitch + Size::axis(rank, depth))) {
    return std::nullopt;
  }
  found.pitch = pitch->offset();
  found.width = found.scale.defined() ? kCodesInLoad : kWidestLoadBits / bits(found.type);
  if (found.pitch % found.width != 0) return std::nullopt;
  if (!found.scale.defined()) return depth.offset() % found.width == 0 ? std::optional(found) : std::nullopt;
  // A last load may reach past the depth, since codes are never NaN.
  const bool whole_rows =
      found.pitch >= depth.offset() && same(product(graph[found.codes].shape), node.shape.back() * *pitch);
  const bool in_blocks = is_shared_by_load(found.scale, node, depth, found.width) &&
                         is_shared_by_load(found.zero, node, depth, found.width);
  return whole_rows && in_blocks ? std::optional(found) : std::nullopt;
}

std::optional<Projection> as_projection(const Graph& graph, const Node& node) {
  const auto* sum = std::get_if<Product>(&node.op);
  if (sum == nullptr || node.shape.empty() || sum->extents.size() != 1) return std::nullopt;
  const Size& depth = sum->extents.front();
  if (!depth.is_constant() || depth.offset() < kLeastDepth || !node.shape.back().is_constant() ||
      sum->a.type() != DType::kF32 || sum->a.dependence().on_axis(node.shape.size() - 1) ||
      !find_streamed(graph, node, sum->b, depth)) {
    return std::nullopt;
  }
  return Projection{depth, sum->a, {sum->b}, cast(0, DType::kF32)};
}

}  // namespace ortvk::ir
