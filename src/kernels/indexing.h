// What kernels ask of a node's expressions when they lay threads over its axes.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/kernel.h"

namespace ortvk::kernels {

/// A primitive's expression with its loop axes at `axes` and its locals replaced by `locals`.
ir::Expr instantiate(const ir::Expr& expr, std::span<const ir::Size> axes, std::span<const ir::Expr> locals = {});

/// The node's result at `index`, where local 0 is `total`. That may be held in a wider type than the node expects.
ir::Expr epilogue(const Target& target, std::span<const ir::Size> index, const ir::Expr& total);

/// The type in which a kernel holds a total of such terms: narrow integers and bool take 32 bits.
ir::DType total_type(ir::DType type);

/// The distinct subexpressions, which is what each copy of `expr` adds to a shader.
int count_operations(const ir::Expr& expr);

/// The threads of a workgroup that is cut into powers of two: `wanted`, itself one, or fewer if the device needs that.
int workgroup_size(const gpu::Capabilities& capabilities, int wanted);

/// The greatest power of two, up to `limit`, that always divides `extent`.
int64_t width_dividing(const ir::Size& extent, int64_t limit);

/// How many elements of the widest type that a node moves fit in 16 bytes, up to 8.
int64_t natural_width(const Target& target);

/// Whether some load in `expr` reads neighbouring elements along `axis`, and none jumps along it.
bool runs_along(const Target& target, const ir::Expr& expr, size_t axis);

/// The innermost of the extents that is not 1, or their number if there is none.
size_t innermost(std::span<const ir::Size> extents);

}  // namespace ortvk::kernels
