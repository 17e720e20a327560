// Inputs in host memory that stay the same from run to run, as an encoder's keys and values do while a decoder steps.
#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "ops/model/node.h"
#include "runtime/memory/session_memory.h"
#include "runtime/tensor.h"

namespace ortvk::runtime {

/// Thread-safe.
class InputMirrors {
 public:
  /// The caller promises that an input whose name starts with one of `prefixes` changes throughout or not at all.
  InputMirrors(std::span<const ops::ValueInfo> inputs, std::span<const std::string> prefixes);

  [[nodiscard]] bool empty() const { return mirrors_.empty(); }

  /// Gives each such input its copy on the device. That is uploaded anew if the input's address, its size or a sample
  /// of its bytes is not the last run's.
  void attach(SessionMemory& memory, std::span<Tensor> inputs);

 private:
  struct Mirror {
    const void* host = nullptr;
    std::vector<std::byte> sample;
    gpu::Slice device;
  };

  std::mutex mutex_;
  std::map<size_t, Mirror> mirrors_;  ///< By input.
};

}  // namespace ortvk::runtime
