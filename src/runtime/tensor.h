// A tensor as it crosses between the provider and a compiled subgraph. It does not own the caller's memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <numeric>
#include <span>
#include <vector>

#include "gpu/memory/buffer.h"
#include "ir/dtype.h"

namespace ortvk::runtime {

/// Dense and row-major. An empty tensor may have neither a buffer nor a host pointer.
struct Tensor {
  ir::DType type = ir::DType::kF32;
  std::vector<int64_t> shape;
  gpu::Slice device;                                     ///< Its buffer is null for a host tensor.
  void* host = nullptr;                                  ///< A host tensor's bytes.
  std::shared_ptr<const std::vector<std::byte>> shadow;  ///< The bytes of a small device tensor, when they are known.
};

inline int64_t bytes_of(const Tensor& tensor) {
  return byte_size(tensor.type,
                   std::accumulate(tensor.shape.begin(), tensor.shape.end(), int64_t{1}, std::multiplies<>()));
}

/// Returns the memory of a subgraph's output. Called once an output and run.
using OutputAllocator = std::function<Tensor(size_t index, std::span<const int64_t> shape)>;

}  // namespace ortvk::runtime
