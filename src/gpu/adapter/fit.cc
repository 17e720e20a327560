#include "gpu/adapter/fit.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>
#include <vector>

namespace ortvk::gpu {
namespace {

constexpr int kFewestMeasurements = 12;
constexpr int kMostComputeUnits = 512;
/// No rate moves further than this factor from the profile's.
constexpr double kFurthest = 1e4;

/// The measurements of each problem.
std::vector<std::vector<const Measurement*>> by_problem(std::span<const Measurement> measurements) {
  std::map<std::string_view, std::vector<const Measurement*>> named;
  for (const Measurement& each : measurements) named[each.problem].push_back(&each);
  std::vector<std::vector<const Measurement*>> groups;
  groups.reserve(named.size());
  for (auto& [problem, group] : named) groups.push_back(std::move(group));
  return groups;
}

const Measurement& quickest(const std::vector<const Measurement*>& group) {
  return *std::ranges::min(group, {}, &Measurement::time_us);
}

/// Moves one figure at a time, by ever smaller factors, for as long as the error falls.
class Fitter {
 public:
  Fitter(const Tuning& start, std::span<const Measurement> measurements)
      : tuning_(start), groups_(by_problem(measurements)) {
    for (size_t tier = 0; tier < tuning_.tiers.size(); ++tier) {
      const auto is_of_tier = [&](const Measurement& each) { return static_cast<size_t>(each.cost.tier) == tier; };
      if (std::ranges::count_if(measurements, is_of_tier) < kFewestMeasurements) continue;
      TierRates& rates = tuning_.tiers.at(tier);
      for (double* figure :
           {&rates.multiply_add, &rates.shared_element, &rates.direct_element, &rates.wait, &rates.prefetched_wait,
            &rates.exposed_share, &rates.serial_multiply_add, &rates.setup, &rates.total}) {
        if (*figure > 0) figures_.emplace_back(figure, *figure);
      }
    }
    if (figures_.empty()) return;
    for (double* figure : {&tuning_.interference, &tuning_.merge_us, &tuning_.merge_us_per_total}) {
      figures_.emplace_back(figure, *figure);
    }
  }
  Fitter(const Fitter&) = delete;
  Fitter& operator=(const Fitter&) = delete;
  ~Fitter() = default;

  /// Returns the error that is left.
  double descend(double finest_factor) {
    constexpr int kMostRounds = 8;
    double least = error();
    for (double factor = 4; factor > finest_factor; factor = std::sqrt(factor)) {
      bool has_moved = true;
      for (int round = 0; round < kMostRounds && has_moved; ++round) {
        has_moved = false;
        for (const auto& [figure, start] : figures_) {
          has_moved |= try_move(*figure, start, factor, least) || try_move(*figure, start, 1 / factor, least);
        }
      }
    }
    return least;
  }

  [[nodiscard]] const Tuning& tuning() const { return tuning_; }
  [[nodiscard]] bool has_figures() const { return !figures_.empty(); }

 private:
  bool try_move(double& figure, double start, double factor, double& least) {
    const double before = std::exchange(figure, std::clamp(figure * factor, start / kFurthest, start * kFurthest));
    const double now = error();
    const bool is_better = now < least;
    (is_better ? least : figure) = is_better ? now : before;
    return is_better;
  }

  /// Squares of logarithms. A candidate counts for less the further it is from winning.
  [[nodiscard]] double error() const {
    double sum = 0;
    for (const auto& group : groups_) {
      const double best = quickest(group).time_us;
      for (const Measurement* each : group) {
        if (each->cost.registers > tuning_.registers) continue;
        const double priced = price(each->cost, tuning_);
        const double miss = std::log(priced / each->time_us);
        sum += miss * miss * best / each->time_us;
      }
    }
    return sum;
  }

  Tuning tuning_;
  std::vector<std::vector<const Measurement*>> groups_;
  std::vector<std::pair<double*, double>> figures_;  ///< Of `tuning_`, each with its first value.
};

}  // namespace

Tuning fit(Tuning tuning, std::span<const Measurement> measurements, bool fits_compute_units) {
  if (!Fitter(tuning, measurements).has_figures()) return tuning;
  for (const auto& group : by_problem(measurements)) {
    tuning.registers = std::max(tuning.registers, quickest(group).cost.registers);
  }
  // The rates are a unit's, so each number of units needs a fit of its own: first of a few, then of those near the
  // best.
  std::map<int, double> errors;
  const auto try_units = [&](int units) {
    tuning.compute_units = std::clamp(units, 1, kMostComputeUnits);
    if (!errors.contains(tuning.compute_units))
      errors[tuning.compute_units] = Fitter(tuning, measurements).descend(1.1);
  };
  const auto best_units = [&] {
    return std::ranges::min_element(errors, {}, &std::pair<const int, double>::second)->first;
  };
  if (fits_compute_units) {
    for (int units = 1; units <= kMostComputeUnits; units += (units + 3) / 4) try_units(units);
    const int near = best_units();
    for (int step = -6; step <= 6; ++step) try_units(near + step * std::max(near / 32, 1));
    tuning.compute_units = best_units();
  }
  // A device whose profile sets no limit on the workgroups that fit a unit may still show one.
  Fitter fitter(tuning, measurements);
  tuning.unit_registers = Tuning{}.unit_registers;
  Fitter limited(tuning, measurements);
  return limited.descend(1.005) < fitter.descend(1.005) ? limited.tuning() : fitter.tuning();
}

double slowdown(const Tuning& tuning, std::span<const Measurement> measurements) {
  const auto groups = by_problem(measurements);
  double sum = 0;
  for (const auto& group : groups) {
    const auto rank = [&](const Measurement* each) {
      return std::pair(each->cost.registers > tuning.registers, price(each->cost, tuning));
    };
    sum += std::log(std::ranges::min(group, {}, rank)->time_us / quickest(group).time_us);
  }
  return groups.empty() ? 1 : std::exp(sum / static_cast<double>(groups.size()));
}

}  // namespace ortvk::gpu
