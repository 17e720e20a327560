// The kernel of each primitive.
#pragma once

#include <memory>
#include <string>

#include "kernels/kernel.h"

namespace ortvk::kernels {

std::unique_ptr<Kernel> make_map(const Target& target);
std::unique_ptr<Kernel> make_rows(const Target& target);
std::unique_ptr<Kernel> make_product(const Target& target);
std::unique_ptr<Kernel> make_attention(const Target& target);
std::unique_ptr<Kernel> make_recurrence(const Target& target);
std::unique_ptr<Kernel> make_scan(const Target& target);
std::unique_ptr<Kernel> make_sort(const Target& target);
std::unique_ptr<Kernel> make_scatter(const Target& target);
std::unique_ptr<Kernel> make_suppress(const Target& target);
/// Computes the node as `reduce` says, whatever its own primitive is.
std::unique_ptr<Kernel> make_reduce(const Target& target, ir::Reduce reduce);

/// The second half of a split reduction or product: combines the workspace's `parts` copies of the output, which are
/// stored as `type`, and applies the node's epilogue.
Dispatch merge_parts(const Target& target, ir::Reduction reduction, ir::DType type, const ir::Size& parts);

}  // namespace ortvk::kernels
