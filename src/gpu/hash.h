// A fast 128-bit hash, for telling contents apart. It does not resist forgery.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace ortvk::gpu {

struct Digest {
  uint64_t low = 0;
  uint64_t high = 0;

  auto operator<=>(const Digest&) const = default;
};

Digest digest(std::span<const std::byte> bytes);

inline Digest digest(std::string_view text) { return digest(std::as_bytes(std::span(text))); }

/// 32 hexadecimal digits.
std::string to_string(const Digest& digest);

}  // namespace ortvk::gpu
