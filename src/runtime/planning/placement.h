// Places tensors in scratch memory, so that those which are never alive together share it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace ortvk::runtime {

/// In waves, both ends included.
struct Lifetime {
  int64_t bytes = 0;
  int first = 0;
  int last = 0;
};

struct Placement {
  struct Place {
    size_t block = 0;
    int64_t offset = 0;
  };

  std::vector<Place> places;  ///< One for each lifetime.
  std::vector<int64_t> block_bytes;
};

/// No block is larger than `block_limit`, unless one tensor is.
Placement place(std::span<const Lifetime> lifetimes, int64_t block_limit);

/// Leaves `margin` bytes on both sides of each tensor that no other ever takes, so only those of one size share memory.
/// The margin is a multiple of a buffer's alignment.
Placement place_with_margins(std::span<const Lifetime> lifetimes, int64_t block_limit, int64_t margin);

/// The most bytes that are alive in one wave, which no placement can go below.
int64_t live_peak(std::span<const Lifetime> lifetimes);

}  // namespace ortvk::runtime
