// What sizes and expressions know of themselves: a structural hash, and what they depend on.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <unordered_map>
#include <unordered_set>

namespace ortvk::ir {

/// 128 bits, so that equal hashes can stand for equal structure and comparing two deep graphs costs nothing.
struct Hash {
  uint64_t low = 0;
  uint64_t high = 0;

  Hash& add(uint64_t word) {
    low = scramble(low ^ word) + high;
    high = scramble(high + word + 0x9E3779B97F4A7C15U) ^ low;
    return *this;
  }
  Hash& add(const Hash& other) { return add(other.low).add(other.high); }

  auto operator<=>(const Hash&) const = default;

  struct Bucket {
    size_t operator()(const Hash& hash) const { return hash.low; }
  };

 private:
  static uint64_t scramble(uint64_t x) {
    x = (x ^ (x >> 30U)) * 0xBF58476D1CE4E5B9U;
    x = (x ^ (x >> 27U)) * 0x94D049BB133111EBU;
    return x ^ (x >> 31U);
  }
};

template <class Value>
using HashMap = std::unordered_map<Hash, Value, Hash::Bucket>;
using HashSet = std::unordered_set<Hash, Hash::Bucket>;

inline constexpr int kMaxAxes = 64;

struct Dependence {
  uint64_t axes = 0;    ///< One bit for each loop axis.
  bool memory = false;  ///< A tensor's element, or anything else that only a running shader knows.
  bool locals = false;  ///< A value that the enclosing primitive supplies, such as its sum.

  /// Whether the host can work the value out, once for a whole dispatch.
  [[nodiscard]] bool uniform() const { return axes == 0 && !memory && !locals; }
  [[nodiscard]] bool on_axis(size_t axis) const { return (axes >> axis & 1U) != 0; }

  Dependence& operator|=(const Dependence& other) {
    axes |= other.axes;
    memory |= other.memory;
    locals |= other.locals;
    return *this;
  }
};

}  // namespace ortvk::ir
