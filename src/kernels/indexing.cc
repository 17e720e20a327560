#include "kernels/indexing.h"

#include <algorithm>
#include <bit>

#include "ir/polynomial.h"
#include "ir/rewrite.h"

namespace ortvk::kernels {

using ir::Expr;

Expr instantiate(const Expr& expr, std::span<const ir::Size> axes, std::span<const Expr> locals) {
  // Locals go in last, as they may speak of the axes of the function that is being written.
  Expr placed = ir::substitute(expr, axes);
  if (!placed.dependence().locals) return placed;
  return ir::transform(placed, [&](const Expr& part) {
    const bool supplied = part.op() == ir::Op::kLocal && static_cast<size_t>(part->id) < locals.size();
    return supplied ? std::optional(locals[static_cast<size_t>(part->id)]) : std::nullopt;
  });
}

Expr epilogue(const Target& target, std::span<const ir::Size> index, const Expr& total) {
  return ir::transform(ir::substitute(target.node().result, index), [&](const Expr& part) {
    return part.op() == ir::Op::kLocal ? std::optional(cast(total, part.type())) : std::nullopt;
  });
}

ir::DType total_type(ir::DType type) {
  if (is_float(type) || bits(type) >= 32) return type;
  return is_signed_integer(type) ? ir::DType::kI32 : ir::DType::kU32;
}

int count_operations(const Expr& expr) {
  int count = 0;
  ir::visit(expr, [&](const Expr&) { ++count; });
  return count;
}

int workgroup_size(const gpu::Capabilities& capabilities, int wanted) {
  return std::min(wanted, static_cast<int>(std::bit_floor(static_cast<unsigned>(capabilities.max_invocations))));
}

int64_t width_dividing(const ir::Size& extent, int64_t limit) {
  int64_t width = 1;
  while (width * 2 <= limit && is_multiple(extent, width * 2)) width *= 2;
  return width;
}

int64_t natural_width(const Target& target) {
  int widest = std::max(bits(target.node().type), 16);
  for (const ir::ValueId operand : target.node().operands()) {
    // Wider integers are mostly indices and masks, which are few.
    if (is_float(target.graph[operand].type)) widest = std::max(widest, bits(target.graph[operand].type));
  }
  return 128 / widest;
}

bool runs_along(const Target& target, const Expr& expr, size_t axis) {
  bool found = false;
  for (const Expr& load : ir::loads_in(expr)) {
    if (load->id == kWorkspace) continue;
    const auto stride = ir::stride_of(target.graph.position(load), axis);
    if (stride && stride->is(1)) found = true;
    if (stride && !stride->is(0) && !stride->is(1)) return false;
  }
  return found;
}

size_t innermost(std::span<const ir::Size> extents) {
  for (size_t axis = extents.size(); axis-- > 0;) {
    if (!extents[axis].is(1)) return axis;
  }
  return extents.size();
}

}  // namespace ortvk::kernels
