#include "runtime/memory/input_mirrors.h"

#include <algorithm>
#include <utility>

#include "gpu/device.h"

namespace ortvk::runtime {
namespace {

/// A prime number, so that the pieces fall on different places of a tensor's rows.
constexpr size_t kPieces = 61;
constexpr size_t kPieceBytes = 64;

std::vector<std::byte> sample_of(std::span<const std::byte> bytes) {
  if (bytes.size() <= kPieces * kPieceBytes) return {bytes.begin(), bytes.end()};
  std::vector<std::byte> sample;
  for (size_t i = 0; i < kPieces; ++i) {
    const auto piece = bytes.subspan(bytes.size() / kPieces * i, kPieceBytes);
    sample.insert(sample.end(), piece.begin(), piece.end());
  }
  return sample;
}

}  // namespace

InputMirrors::InputMirrors(std::span<const ops::ValueInfo> inputs, std::span<const std::string> prefixes) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (std::ranges::any_of(prefixes, [&](const std::string& prefix) { return inputs[i].name.starts_with(prefix); })) {
      mirrors_.try_emplace(i);
    }
  }
}

void InputMirrors::attach(SessionMemory& memory, std::span<Tensor> inputs) {
  const std::scoped_lock lock(mutex_);
  for (auto& [number, mirror] : mirrors_) {
    Tensor& input = inputs[number];
    const int64_t bytes = bytes_of(input);
    if (input.device.buffer || bytes == 0) continue;
    auto sample = sample_of({static_cast<const std::byte*>(input.host), static_cast<size_t>(bytes)});
    if (mirror.host != input.host || mirror.device.size != bytes || mirror.sample != sample) {
      // A new buffer, since another run may still be reading the old one.
      mirror = {};
      const gpu::Slice copy = whole(memory.allocate(bytes));
      memory.device()->queue().upload(copy, input.host);
      mirror = {input.host, std::move(sample), copy};
    }
    input.device = mirror.device;
  }
}

}  // namespace ortvk::runtime
