#include "gpu/adapter/traits.h"

#include <gtest/gtest.h>

#include "gpu/adapter/adapter.h"
#include "snapshots.h"

namespace ortvk::gpu {
namespace {

using namespace snapshots;

TEST(Traits, NvidiaGetsBothMatrixTiers) {
  const Traits traits = traits_of(h100());
  EXPECT_EQ(traits.capabilities.subgroup_size, 32);
  EXPECT_EQ(traits.capabilities.matrix, (MatrixShape{16, 16, 16}));
  EXPECT_EQ(traits.capabilities.matrix_order, MatrixOrder::kQuads);
  EXPECT_TRUE(traits.capabilities.matrix_attention && traits.capabilities.mappable_memory);
  EXPECT_FALSE(traits.capabilities.unified_memory);
  EXPECT_EQ(traits.tuning.compute_units, 132);
  EXPECT_EQ(traits.tuning.fusion, Fusion::kAll);
}

TEST(Traits, ByteMatricesHaveTheRowsAndColumnsOfTheOthers) {
  Snapshot gpu = h100();
  gpu.fast_signed_dot_product = true;
  gpu.byte_matrices = {{16, 8, 32}};
  EXPECT_FALSE(traits_of(gpu).capabilities.byte_matrix);
  gpu.byte_matrices = {{16, 8, 32}, {16, 16, 16}, {16, 16, 32}};
  EXPECT_EQ(traits_of(gpu).capabilities.byte_matrix, (MatrixShape{16, 16, 32}));
  for (const char* name : {"no_matrices", "no_dot_products"}) {
    Traits traits = traits_of(gpu);
    mask(traits, name);
    EXPECT_FALSE(traits.capabilities.byte_matrix);
  }
}

TEST(Traits, MatricesOfBfloat16HaveTheShapeOfTheOthers) {
  Snapshot gpu = h100();
  EXPECT_EQ(traits_of(gpu).capabilities.bfloat16, Bfloat16::kNative);
  gpu.bfloat16_matrices = {{16, 8, 16}};
  EXPECT_EQ(traits_of(gpu).capabilities.bfloat16, Bfloat16::kNone);
}

TEST(Traits, TuringKeepsMatricesButNotForAttention) {
  Snapshot turing = h100();
  turing.warps_per_unit = 32;
  EXPECT_TRUE(traits_of(turing).capabilities.matrix);
  EXPECT_FALSE(traits_of(turing).capabilities.matrix_attention);
}

TEST(Traits, AmdsOwnDriversAreTrustedFromRdna3) {
  for (const Driver driver : {Driver::kAmdProprietary, Driver::kAmdOpenSource}) {
    EXPECT_FALSE(traits_of(radeon(driver, false)).capabilities.matrix);
    EXPECT_FALSE(traits_of(radeon(driver, false)).capabilities.subgroup_float16);
    EXPECT_TRUE(traits_of(radeon(driver, true)).capabilities.matrix);
  }
  EXPECT_TRUE(traits_of(radeon(Driver::kRadv, false)).capabilities.matrix);
}

TEST(Traits, SmallWindowIsNotMappableMemory) {
  EXPECT_FALSE(traits_of(radeon(Driver::kRadv, true)).capabilities.mappable_memory);
}

TEST(Traits, IntelMatricesAreTrustedFromXe2) {
  EXPECT_FALSE(traits_of(intel(DeviceType::kDiscrete, 8)).capabilities.matrix);
  EXPECT_EQ(traits_of(intel(DeviceType::kDiscrete, 16)).capabilities.matrix, (MatrixShape{8, 16, 16}));
  EXPECT_EQ(traits_of(intel(DeviceType::kDiscrete, 8)).capabilities.subgroup_size, 8);
  EXPECT_EQ(traits_of(intel(DeviceType::kDiscrete, 16)).capabilities.subgroup_size, 16);
}

TEST(Traits, AdrenoHasWideSubgroupsAndNoMatrices) {
  Snapshot adreno = with_subgroups(plain("Adreno", kVendorQualcomm, DeviceType::kIntegrated, kGiB), 64, 128);
  adreno.matrices = {{64, 64, 16}};
  EXPECT_EQ(traits_of(adreno).capabilities.subgroup_size, 64);
  EXPECT_FALSE(traits_of(adreno).capabilities.matrix);
}

TEST(Traits, MacsHaveSubgroupsUnlessTheGpuIsAmds) {
  Snapshot mac = apple();
  EXPECT_EQ(traits_of(mac).capabilities.subgroup_size, 32);
  EXPECT_TRUE(traits_of(mac).capabilities.unified_memory);
  mac.vendor_id = kVendorAmd;
  EXPECT_EQ(traits_of(mac).capabilities.subgroup_size, 0);
}

TEST(Traits, SubgroupSizeThatCannotBeFixedIsNotUsed) {
  Snapshot s = radeon(Driver::kRadv, true);
  s.subgroup_size_control = false;
  EXPECT_EQ(traits_of(s).capabilities.subgroup_size, 0);
  EXPECT_FALSE(traits_of(s).capabilities.matrix);
}

TEST(Traits, WorkgroupsHoldNoMoreSubgroupsThanAllowed) {
  Snapshot s = intel(DeviceType::kIntegrated, 8);
  s.max_subgroups = 32;
  EXPECT_EQ(traits_of(s).capabilities.max_invocations, 256);
}

TEST(Traits, EachArchitectureHasItsProfile) {
  const auto with = [](Snapshot s, auto Snapshot::* member, auto value) {
    s.*member = value;
    return s;
  };
  const Snapshot rdna1 = radeon(Driver::kRadv, false);
  const Snapshot rdna3 = radeon(Driver::kAmdProprietary, true);
  const Snapshot xe2 = intel(DeviceType::kIntegrated, 16);
  const std::vector<std::pair<std::string_view, Snapshot>> cases{
      {"GCN", with(rdna1, &Snapshot::min_subgroup_size, 64)},
      {"RDNA1", rdna1},
      {"RDNA2", with(rdna1, &Snapshot::fast_signed_dot_product, true)},
      {"RDNA3", rdna3},
      {"RDNA4", with(rdna3, &Snapshot::float8, true)},
      {"RDNA4", with(rdna3, &Snapshot::device_id, 0x7550U)},
      {"Xe-LP", with(intel(DeviceType::kIntegrated, 8), &Snapshot::matrices, std::vector<MatrixShape>())},
      {"Xe-HPG", intel(DeviceType::kDiscrete, 8)},
      {"Xe2", xe2},
      {"Xe3", with(xe2, &Snapshot::device_id, 0xB080U)},
      {"Adreno", plain("", kVendorQualcomm, DeviceType::kIntegrated, kGiB)},
      {"Mali", plain("", kVendorArm, DeviceType::kIntegrated, kGiB)},
      {"Apple", apple()},
      {"Turing", with(h100(), &Snapshot::warps_per_unit, 32)},
      {"Ampere", with(h100(), &Snapshot::warps_per_unit, 48)},
      {"Hopper", h100()},
      {"unknown", accelerator()}};
  for (const auto& [name, snapshot] : cases) EXPECT_EQ(traits_of(snapshot).tuning.profile, name);
}

TEST(Traits, HopperHasTheFittedRates) { EXPECT_EQ(traits_of(h100()).tuning.tiers, Tuning().tiers); }

TEST(Traits, AnIntegratedGpuPollsBrieflyAndHasAllTheHeaps) {
  Snapshot apu = radeon(Driver::kAmdProprietary, true);
  apu.type = DeviceType::kIntegrated;
  apu.memory_bytes = kGiB / 2;
  apu.all_memory_bytes = 8 * kGiB;
  EXPECT_EQ(traits_of(apu).tuning.poll_us, 200);
  EXPECT_EQ(list_adapters({&apu, 1}, false).adapters.front().memory_bytes, 8 * kGiB);
}

TEST(Traits, ADeviceWithoutInt64IsUsableWithoutFloat64) {
  Snapshot s = h100();
  s.int64 = false;
  EXPECT_EQ(list_adapters({&s, 1}, false).adapters.front().id, 0);
  EXPECT_FALSE(traits_of(s).capabilities.float64);
}

TEST(Traits, ComputeOnlyDeviceFusesLittle) { EXPECT_EQ(traits_of(accelerator()).tuning.fusion, Fusion::kBasic); }

TEST(Traits, IntegratedGpusSubmitFarLessAtOnce) {
  EXPECT_LT(50 * traits_of(intel(DeviceType::kIntegrated, 8)).tuning.flops_per_submission,
            traits_of(h100()).tuning.flops_per_submission);
}

TEST(Traits, EveryMaskTakesSomethingAway) {
  EXPECT_EQ(mask_names().size(), 20U);
  for (const std::string_view name : mask_names()) {
    Traits traits = traits_of(h100());
    EXPECT_TRUE(mask(traits, name));
    EXPECT_NE(traits, traits_of(h100())) << name;
    const bool loses_matrices = name == "no_matrices" || name == "no_subgroups" || name == "no_float16";
    EXPECT_EQ(traits.capabilities.matrix.has_value(), !loses_matrices) << name;
    EXPECT_EQ(traits.capabilities.matrix_order == MatrixOrder::kUnknown, loses_matrices || name == "no_matrix_order")
        << name;
  }
}

TEST(Traits, UnknownMaskChangesNothing) {
  Traits traits = traits_of(h100());
  EXPECT_FALSE(mask(traits, "no_such_mask"));
  EXPECT_EQ(traits, traits_of(h100()));
}

TEST(Traits, MinimumLimitsAreVulkansGuarantees) {
  Traits traits = traits_of(h100());
  mask(traits, "minimum_limits");
  EXPECT_EQ(traits.capabilities.max_invocations, 128);
  EXPECT_EQ(traits.capabilities.shared_bytes, 16384);
  EXPECT_EQ(traits.capabilities.max_allocation, kGiB);
}

}  // namespace
}  // namespace ortvk::gpu
