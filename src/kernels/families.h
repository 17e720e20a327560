// The families of kernels. Each gives null for a node that it cannot compute.
#pragma once

#include <memory>

#include "kernels/kernel.h"

namespace ortvk::kernels {

std::unique_ptr<Kernel> make_append(const Target& target);
std::unique_ptr<Kernel> make_chunked_delta_rule(const Target& target);
std::unique_ptr<Kernel> make_decoding_attention(const Target& target);
std::unique_ptr<Kernel> make_delta_rule(const Target& target);
std::unique_ptr<Kernel> make_direct_attention(const Target& target);
std::unique_ptr<Kernel> make_direct_gemm(const Target& target);
std::unique_ptr<Kernel> make_direct_gemv(const Target& target);
std::unique_ptr<Kernel> make_gemv(const Target& target);
std::unique_ptr<Kernel> make_map(const Target& target);
std::unique_ptr<Kernel> make_packed_gemm(const Target& target);
std::unique_ptr<Kernel> make_portable_attention(const Target& target);
std::unique_ptr<Kernel> make_portable_gemm(const Target& target);
std::unique_ptr<Kernel> make_recurrence(const Target& target);
std::unique_ptr<Kernel> make_reduce(const Target& target);
std::unique_ptr<Kernel> make_rows(const Target& target);
std::unique_ptr<Kernel> make_scan(const Target& target);
std::unique_ptr<Kernel> make_scatter(const Target& target);
std::unique_ptr<Kernel> make_sort(const Target& target);
std::unique_ptr<Kernel> make_staged_attention(const Target& target);
std::unique_ptr<Kernel> make_staged_gemm(const Target& target);
std::unique_ptr<Kernel> make_suppress(const Target& target);

/// For a kernel that computes every node of one primitive.
template <class Family, class Primitive>
std::unique_ptr<Kernel> kernel_for(const Target& target) {
  return target.node().is<Primitive>() ? std::make_unique<Family>(target) : nullptr;
}

/// The second half of a split reduction or product: combines the workspace's `parts` copies of the output, which are
/// stored as `type`, and applies the node's epilogue.
Dispatch merge_parts(const Target& target, ir::Reduction reduction, ir::DType type, const ir::Size& parts);

}  // namespace ortvk::kernels
