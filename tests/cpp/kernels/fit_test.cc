#include "gpu/adapter/fit.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <vector>

#include "gpu/adapter/profiles.h"
#include "ir/error.h"
#include "kernels/gemm/tiling.h"

namespace ortvk::gpu {
namespace {

constexpr Capabilities kDevice{
    .subgroup_size = 32, .max_invocations = 1024, .shared_bytes = 48 << 10, .matrix = MatrixShape{16, 16, 16}};

Tuning cautious() {
  Tuning tuning;
  apply_profile(tuning, unknown_profile(), 0, true);
  return tuning;
}

/// What a device whose true figures are `truth` would show, give or take 3%.
std::vector<Measurement> measured_on(const Tuning& truth) {
  Tuning listing = cautious();
  listing.lists_every_tile = true;
  const std::vector<kernels::Tile> tiles = kernels::matrix_tiles(kDevice, listing, kernels::kStaged);
  std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed)
  std::vector<Measurement> measurements;
  for (const int64_t rows : {128, 784, 4096, 25088}) {
    for (const auto& [columns, depth] : {std::pair{64, 256}, {768, 3072}}) {
      for (const auto& choice : tile_choices(tiles, {1, rows, columns, depth}, listing)) {
        const double noise = std::uniform_real_distribution(0.97, 1.03)(random);
        measurements.push_back({cat(rows, 'x', columns), choice.cost, price(choice.cost, truth) * noise});
      }
    }
  }
  return measurements;
}

TEST(Fit, FindsALargeDeviceFromTheCautiousProfile) {
  const std::vector<Measurement> measurements = measured_on({.compute_units = 132});
  const Tuning fitted = fit(cautious(), measurements, true);
  EXPECT_GT(slowdown(cautious(), measurements), 1.1);
  EXPECT_LT(slowdown(fitted, measurements), 1.03);
  EXPECT_NEAR(fitted.compute_units, 132, 33);
  EXPECT_GT(fitted.registers, cautious().registers);
  EXPECT_EQ(fitted.unit_registers, Tuning{}.unit_registers);
}

TEST(Fit, SetsNoLimitOnAUnitThatShowsNone) {
  const Tuning truth{.compute_units = 132, .unit_registers = cautious().unit_registers};
  EXPECT_EQ(fit(cautious(), measured_on(truth), true).unit_registers, truth.unit_registers);
}

TEST(Fit, LeavesWhatWasNotMeasured) {
  const std::vector<Measurement> measurements = measured_on({.compute_units = 132});
  const Tuning fitted = fit(cautious(), measurements, false);
  EXPECT_EQ(fitted.compute_units, cautious().compute_units);
  EXPECT_EQ(fitted.tiers.front(), cautious().tiers.front());
  EXPECT_EQ(fit(cautious(), std::span(measurements).first(3), true), cautious());
}

}  // namespace
}  // namespace ortvk::gpu
