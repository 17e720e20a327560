#include "kernels/gemm/shortlist.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "ir/polynomial.h"

namespace ortvk::kernels {
namespace {

constexpr int64_t kFewestRows = 32;
constexpr int64_t kMostRows = 1 << 17;
/// For each busy thread. From here on one tile stays the quickest.
constexpr int64_t kMostOutputs = 256;
constexpr int64_t kMostBatches = 64;
constexpr int64_t kMostColumns = 4096;
constexpr int64_t kMostDepth = 2048;

/// What any dispatch takes beside its work.
constexpr double kDispatchUs = 3;
/// A further offer must save this share of the time, on average.
constexpr double kLeastSaving = 0.005;

/// The least value from `wanted` on that the size can have, as far as its constant factor tells.
int64_t at_least(const ir::Size& size, int64_t wanted) {
  if (size.is_constant()) return size.offset();
  int64_t factor = size.offset();
  for (const ir::Term& term : size.terms()) factor = std::gcd(factor, term.coefficient);
  return (wanted + factor - 1) / factor * factor;
}

/// The logarithm of each offer's time on each problem. Offer 2i is tile i whole, and the next is that tile split.
class Times {
 public:
  Times(const std::vector<Tile>& tiles, std::span<const ProductSizes> problems, const gpu::Tuning& tuning)
      : logs_(problems.size(), std::vector(2 * tiles.size(), kNever)) {
    for (size_t i = 0; i < problems.size(); ++i) {
      for (const auto& [tile, split, cost] : tile_choices(tiles, problems[i], tuning)) {
        logs_[i][2 * tile + (split ? 1 : 0)] = std::log(price(cost, tuning) + kDispatchUs);
      }
    }
  }

  /// Over the problems, of the quickest of these offers on each.
  [[nodiscard]] double mean(std::span<const size_t> offers) const {
    double sum = 0;
    for (const std::vector<double>& logs : logs_) {
      double least = kNever;
      for (const size_t offer : offers) least = std::min(least, logs[offer]);
      sum += least;
    }
    return sum / static_cast<double>(logs_.size());
  }

  /// Makes one of the offers the best beside the others.
  void improve(std::vector<size_t>& offers, size_t place) const {
    std::pair best(std::numeric_limits<double>::infinity(), offers[place]);
    for (offers[place] = 0; offers[place] < logs_.front().size(); ++offers[place]) {
      best = std::min(best, std::pair(mean(offers), offers[place]));
    }
    offers[place] = best.second;
  }

 private:
  static constexpr double kNever = 1e3;

  std::vector<std::vector<double>> logs_;
};

}  // namespace

std::vector<ProductSizes> likely_sizes(const ir::Size& batches, const ir::Size& rows, const ir::Size& columns,
                                       const ir::Size& depth, const gpu::Tuning& tuning) {
  std::vector<ProductSizes> problems;
  // Two lengths to an octave, and the roundest: 32, 48, 64, 96 and so on.
  for (int64_t length = kFewestRows; length <= kMostRows; length += length % 3 == 0 ? length / 3 : length / 2) {
    const ProductSizes& sizes = problems.emplace_back(
        ProductSizes{at_least(batches, std::min(length / kFewestRows, kMostBatches)), at_least(rows, length),
                     at_least(columns, std::min(length, kMostColumns)), at_least(depth, std::min(length, kMostDepth))});
    if (sizes.batches * sizes.columns >= kMostOutputs * tuning.busy_threads() / length) break;
  }
  return problems;
}

std::vector<Tile> shortlist(const std::vector<Tile>& tiles, std::span<const ProductSizes> problems, size_t most,
                            const gpu::Tuning& tuning) {
  const Times times(tiles, problems, tuning);
  std::vector<size_t> offers;
  while (offers.size() < most) {
    std::vector<size_t> more = offers;
    more.push_back(0);
    for (size_t place = more.size(); place-- > 0;) times.improve(more, place);
    if (times.mean(more) > times.mean(offers) - kLeastSaving) break;
    offers = std::move(more);
  }
  std::vector<Tile> few;
  for (size_t i = 0; i < tiles.size(); ++i) {
    Tile tile = tiles[i];
    tile.whole = std::ranges::count(offers, 2 * i) > 0;
    tile.splits = std::ranges::count(offers, 2 * i + 1) > 0;
    if (tile.whole || tile.splits) few.push_back(tile);
  }
  return few;
}

}  // namespace ortvk::kernels
