// The passes that give work to a device's dot products of bytes.
#include <cmath>
#include <optional>

#include "ir/rewrite.h"
#include "passes/inlining.h"
#include "passes/passes.h"

namespace ortvk::passes {

using ir::DType;
using ir::Expr;
using ir::Node;
using ir::Op;

namespace {

/// So many products of two bytes, each less its zero point, cannot overflow an int32.
constexpr int64_t kMostTerms = 1 << 15;
/// The terms of one step of the kernel, which must share their scales.
constexpr int64_t kFewestInBlock = 32;
constexpr int kGreatestCode = 127;

/// The zero of a `dequantized` operand as an int32, if it is a whole number.
std::optional<Expr> whole_zero(const Expr& dequantized) {
  const Expr& zero = dequantized.operand(1);
  if (zero.op() == Op::kCast && is_integer(zero.operand(0).type())) return cast(zero.operand(0), DType::kI32);
  const bool is_whole = zero.op() == Op::kConstant && std::abs(zero->constant.real()) <= UINT8_MAX &&
                        zero->constant.real() == std::trunc(zero->constant.real());
  return is_whole ? std::optional(cast(zero, DType::kI32)) : std::nullopt;
}

/// The load of codes in an element that is `dequantized`, or that is bytes less their zero point.
std::optional<Expr> codes_in(const Expr& element, size_t rank) {
  if (element.op() == Op::kDequantize) return element.operand(0);
  const auto bytes = byte_operand(element, rank);
  return bytes && bytes->present.is(1) ? std::optional(bytes->code) : std::nullopt;
}

/// What a load reads, in terms of codes, if a map widens those. A copy of such a map into another layout becomes a copy
/// of its codes.
std::optional<Expr> widened_codes(ir::Graph& graph, const Expr& load) {
  if (load.op() != Op::kLoad || !graph[load->id].is<ir::Map>()) return std::nullopt;
  Node map = graph[load->id];
  if (codes_in(map.result, map.shape.size())) return ir::substitute(map.result, load->sizes);
  if (map.result.op() != Op::kLoad || !map.result.operand(0).is(1) || !graph[map.result->id].is<ir::Map>()) {
    return std::nullopt;
  }
  const Node& source = graph[map.result->id];
  const Expr moved = ir::substitute(source.result, map.result->sizes);
  const auto codes = codes_in(moved, map.shape.size());
  if (!codes || bits(codes->type()) != 8) return std::nullopt;
  map.result = *codes;
  map.type = codes->type();
  map.absorb_origins(source);
  const ir::Index index = ir::axes_over(map.shape);
  return ir::substitute(ir::replace(moved, *codes, graph.load(graph.add(std::move(map)), index)), load->sizes);
}

/// Lets a product of int32 read bytes, and not a widened copy of them.
void read_bytes(ir::Graph& graph, Node& node, Expr& operand) {
  const auto element = widened_codes(graph, operand);
  if (!element) return;
  node.absorb_origins(graph[operand->id]);
  operand = ir::when(operand.operand(0), *element);
}

struct Scaled {
  Expr integers;
  Expr scale;
};

/// Nothing unless the operand is bytes with one zero and one scale for the whole of each sum.
std::optional<Scaled> split_operand(ir::Graph& graph, const Expr& operand, size_t rank) {
  const Expr element = widened_codes(graph, operand).value_or(cast(0, DType::kF32));
  const auto zero = element.op() == Op::kDequantize ? whole_zero(element) : std::nullopt;
  if (!zero) return std::nullopt;
  const Expr& present = operand.operand(0);
  const Scaled scaled{ir::when(present, cast(element.operand(0), DType::kI32) - *zero), element.operand(2)};
  // The epilogue reads the scale whether or not any term is present.
  const uint64_t scale_axes = scaled.scale.dependence().axes;
  const bool is_readable = present.is(1) ? scale_axes >> rank == 0 : scale_axes == 0;
  return is_readable && byte_operand(scaled.integers, rank) ? std::optional(scaled) : std::nullopt;
}

/// Whether each code less its zero is a signed byte.
bool centers_in_bytes(const Expr& weight) {
  const DType type = weight.operand(0).type();
  const auto zero = whole_zero(weight);
  if (!zero) return false;
  if (zero->op() != Op::kConstant) return bits(type) < 8 && bits(weight.operand(1).operand(0).type()) < 8;
  const int64_t offset = (*zero)->constant.integer;
  return ir::lowest(type).integer - offset >= INT8_MIN && ir::highest(type).integer - offset <= INT8_MAX;
}

/// The product's first operand, as codes and scales that two new nodes compute.
Expr quantized_rows(ir::Graph& graph, const Node& node, const ir::Product& product) {
  const size_t last = node.shape.size() - 1;
  const ir::Size& depth = product.extents.front();
  const auto term_at = [&](ir::Index index, const ir::Size& term) {
    index[last] = 0;
    return ir::substitute(product.a, ir::joined(index, ir::Index{term}));
  };
  const auto at = [&](ir::Index index, const ir::Size& place) {
    index[last] = place;
    return index;
  };
  const auto add = [&](DType type, const ir::Shape& shape, ir::Primitive op, const Expr& result) {
    return graph.add({type, shape, std::move(op), result, node.origin, {node.origin}});
  };

  const ir::Shape of_blocks = at(node.shape, depth / product.block);
  const ir::Index block = ir::axes_over(of_blocks);
  const Expr in_block = term_at(block, block[last] * product.block + ir::Size::axis(last + 1, product.block));
  const ir::ValueId scales =
      add(DType::kF32, of_blocks, ir::Reduce{ir::Reduction::kMax, {product.block}, abs(in_block)},
          ir::local(0, DType::kF32) / kGreatestCode);

  const ir::Shape of_terms = at(node.shape, depth);
  const ir::Index term = ir::axes_over(of_terms);
  const Expr scale = graph.load(scales, at(term, term[last] / product.block));
  // A scale of 0, infinity or NaN speaks for its block, whatever the codes are.
  const Expr ratio = term_at(term, term[last]) * reciprocal(scale);
  const Expr code = select(is_nan(ratio), 0, clamp(round_even(ratio), -kGreatestCode, kGreatestCode));
  const ir::ValueId codes = add(DType::kI8, of_terms, ir::Map{}, cast(code, DType::kI8));

  const ir::Index own = ir::axes_over(node.shape);
  const ir::Size summed = ir::Size::axis(last + 1, depth);
  return dequantized(graph.load(codes, at(own, summed)), 0, graph.load(scales, at(own, summed / product.block)));
}

}  // namespace

void recognize_integer_products(ir::Graph& graph, const Settings& settings) {
  if (settings.byte_dots == gpu::ByteDots::kNone) return;
  for (const ir::ValueId value : graph.order()) {
    Node& node = graph[value];
    auto* product = std::get_if<ir::Product>(&node.op);
    if (product == nullptr || (settings.matrices && product->half)) continue;
    if (product->a.type() == DType::kI32) {
      for (Expr* operand : {&product->a, &product->b}) read_bytes(graph, node, *operand);
      continue;
    }
    if (settings.matrices && settings.half_products) continue;
    const auto a = split_operand(graph, product->a, node.shape.size());
    const auto b = a ? split_operand(graph, product->b, node.shape.size()) : std::nullopt;
    if (!a || !b || is_thin(axes_of(*product, node.shape), node.shape) || ir::product(product->extents) > kMostTerms) {
      continue;
    }
    for (const Expr& operand : {product->a, product->b}) node.absorb_origins(graph[operand->id]);
    *product = {product->extents, a->integers, b->integers};
    const Expr sum = cast(ir::local(0, DType::kI32), DType::kF32) * (a->scale * b->scale);
    node.result = ir::replace(node.result, ir::local(0, DType::kF32), sum);
  }
}

void quantize_activations(ir::Graph& graph, const Settings& settings) {
  if (settings.byte_dots != gpu::ByteDots::kSigned || !settings.rounds_activations) return;
  ir::HashMap<Expr> quantized;
  for (const ir::ValueId value : graph.order()) {
    Node& node = graph[value];
    auto* product = std::get_if<ir::Product>(&node.op);
    if (product == nullptr || product->block < kFewestInBlock || !product->format || product->format->routed ||
        (product->half && settings.matrices) || product->b.op() != Op::kDequantize ||
        !is_multiple(product->extents.front(), product->block) || !centers_in_bytes(product->b) ||
        is_thin(axes_of(*product, node.shape), node.shape)) {
      continue;
    }
    // The number of rows is looked at last, so that it leaves a guard only where it matters.
    const auto rows = std::span(node.shape).first(node.shape.size() - 1);
    if (ir::product(rows) <= settings.tuning.streamed_rows) continue;
    ir::Hash key = product->a.hash().add(product->block).add(product->extents.front().hash());
    for (const ir::Size& extent : rows) key.add(extent.hash());
    const auto [entry, is_new] = quantized.try_emplace(key);
    if (is_new) entry->second = quantized_rows(graph, node, *product);
    product->a = entry->second;
    product->in_blocks = true;
    product->format.reset();
  }
}

}  // namespace ortvk::passes
