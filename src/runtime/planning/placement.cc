#include "runtime/planning/placement.h"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>

#include "gpu/memory/buffer.h"

namespace ortvk::runtime {
namespace {

int64_t aligned(int64_t bytes) {
  constexpr int64_t kAlignment = gpu::Buffer::kAlignment;
  return (bytes + kAlignment - 1) / kAlignment * kAlignment;
}

/// The tightest gap between `taken` ranges, sorted by offset, that holds `bytes`; else the end of the last.
int64_t find_gap(const std::vector<std::pair<int64_t, int64_t>>& taken, int64_t bytes) {
  int64_t free_from = 0;
  int64_t best = -1;
  int64_t best_size = INT64_MAX;
  for (const auto& [begin, end] : taken) {
    if (begin - free_from >= bytes && begin - free_from < best_size) {
      best = free_from;
      best_size = begin - free_from;
    }
    free_from = std::max(free_from, end);
  }
  return best >= 0 ? best : free_from;
}

int64_t total_bytes(const Placement& placement) {
  return std::accumulate(placement.block_bytes.begin(), placement.block_bytes.end(), int64_t{0});
}

// Each goes into the tightest gap among the tensors that it overlaps in time. Those are found through buckets of waves,
// so the work grows with the number of tensors times the number alive at once.
Placement place_in_order(std::span<const Lifetime> lifetimes, std::span<const size_t> order, int64_t block_limit) {
  constexpr int kWavesInBucket = 16;
  Placement placement{std::vector<Placement::Place>(lifetimes.size()), {}};
  std::vector<std::vector<size_t>> buckets;
  std::vector<std::pair<int64_t, int64_t>> taken;
  for (const size_t tensor : order) {
    const Lifetime& own = lifetimes[tensor];
    const auto first = static_cast<size_t>(own.first / kWavesInBucket);
    const auto last = static_cast<size_t>(own.last / kWavesInBucket);
    buckets.resize(std::max(buckets.size(), last + 1));
    Placement::Place& place = placement.places[tensor];
    for (;; ++place.block) {
      taken.clear();
      for (size_t bucket = first; bucket <= last; ++bucket) {
        for (const size_t other : buckets[bucket]) {
          const auto [block, offset] = placement.places[other];
          const Lifetime& life = lifetimes[other];
          const bool counts_here = bucket == first || static_cast<size_t>(life.first / kWavesInBucket) == bucket;
          if (counts_here && block == place.block && life.first <= own.last && own.first <= life.last) {
            taken.emplace_back(offset, offset + aligned(life.bytes));
          }
        }
      }
      std::sort(taken.begin(), taken.end());
      place.offset = find_gap(taken, aligned(own.bytes));
      if (place.offset == 0 || place.offset + aligned(own.bytes) <= block_limit) break;
    }
    placement.block_bytes.resize(std::max(placement.block_bytes.size(), place.block + 1));
    int64_t& block_bytes = placement.block_bytes[place.block];
    block_bytes = std::max(block_bytes, place.offset + aligned(own.bytes));
    for (size_t bucket = first; bucket <= last; ++bucket) buckets[bucket].push_back(tensor);
  }
  return placement;
}

}  // namespace

// Largest first is usually as good as can be. Otherwise the longest-lived go first, and in each further try those that
// came to lie too high.
Placement place(std::span<const Lifetime> lifetimes, int64_t block_limit) {
  constexpr int kMostRetries = 6;
  const int64_t least = live_peak(lifetimes);
  const int64_t enough = least + least / 10 + std::ssize(lifetimes) * gpu::Buffer::kAlignment;
  std::vector<size_t> order(lifetimes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return lifetimes[i].bytes; });
  Placement best = place_in_order(lifetimes, order, block_limit);
  if (total_bytes(best) <= enough) return best;

  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return lifetimes[i].last - lifetimes[i].first; });
  for (int retry = 0; retry < kMostRetries && total_bytes(best) > enough; ++retry) {
    const Placement tried = place_in_order(lifetimes, order, block_limit);
    if (total_bytes(tried) < total_bytes(best)) best = tried;
    std::ranges::stable_partition(order,
                                  [&](size_t i) { return tried.places[i].offset + lifetimes[i].bytes > enough; });
  }
  return best;
}

Placement place_with_margins(std::span<const Lifetime> lifetimes, int64_t block_limit, int64_t margin) {
  std::vector<size_t> order(lifetimes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t tensor) { return lifetimes[tensor].first; });

  Placement placement{std::vector<Placement::Place>(lifetimes.size()), {}};
  std::vector<int64_t>& blocks = placement.block_bytes;
  std::map<int64_t, std::multimap<int, Placement::Place>> slots;  // By size, and by the last wave that uses each.
  for (const size_t tensor : order) {
    const auto [bytes, first, last] = lifetimes[tensor];
    auto& fitting = slots[bytes];
    Placement::Place& place = placement.places[tensor];
    if (!fitting.empty() && fitting.begin()->first < first) {
      place = fitting.extract(fitting.begin()).mapped();
    } else {
      const int64_t span = aligned(bytes) + 2 * margin;
      if (blocks.empty() || blocks.back() + span > block_limit) blocks.push_back(0);
      place = {blocks.size() - 1, blocks.back() + margin};
      blocks.back() += span;
    }
    fitting.emplace(last, place);
  }
  return placement;
}

int64_t live_peak(std::span<const Lifetime> lifetimes) {
  std::vector<int64_t> changes(1);
  for (const Lifetime& life : lifetimes) {
    const size_t end = static_cast<size_t>(life.last) + 1;
    changes.resize(std::max(changes.size(), end + 1));
    changes[static_cast<size_t>(life.first)] += life.bytes;
    changes[end] -= life.bytes;
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  return *std::max_element(changes.begin(), changes.end());
}

}  // namespace ortvk::runtime
