#include "gpu/adapter/profiles.h"

#include <climits>

namespace ortvk::gpu {
namespace {

// docs/gpus.md says where each column comes from. Only Hopper has been timed.
// clang-format off
//                                    lanes  registers  unrolled packs  threads  fma  matrix  shared  GHz  units
constexpr Profile kUnknown{"unknown",    32,   96,            4, false,  256,    64,     0,    64,  1.0,   4,  24};
constexpr Profile kSoftware{"software",  32, kMostRegisters, 16, false,  512,   128,  2048,   128,  1.755, 4,   4};
constexpr Profile kGcn{"GCN",            64,  128,            8, false,  512,    64,     0,   128,  1.4,   8,  36};
constexpr Profile kRdna1{"RDNA1",        32,  192,            8, true,   512,    64,     0,   128,  1.75,  8,  36};
constexpr Profile kRdna2{"RDNA2",        32,  192,            8, true,   512,    64,     0,   128,  2.2,   8,  32};
constexpr Profile kRdna3{"RDNA3",        32,  192,            8, true,   512,   128,   256,   128,  2.4,  12,  54};
constexpr Profile kRdna4{"RDNA4",        32,  192,            8, true,   512,   128,   512,   128,  2.8,  12,  56};
constexpr Profile kXeLp{"Xe-LP",          8,  128,            8, false,  448,   128,     0,   128,  1.3,   5,   6};
constexpr Profile kXeHpg{"Xe-HPG",        8,  128,            8, false,  512,   128,  1024,   128,  2.1,   8,  24};
constexpr Profile kXe2{"Xe2",            16,  128,            8, false,  512,   128,  1024,   128,  2.0,   8,  20};
constexpr Profile kXe3{"Xe3",            16,  128,            8, false,  512,   128,  1024,   128,  2.4,  10,  20};
constexpr Profile kAdreno{"Adreno",      64,  128,           16, false,  512,   256,     0,   128,  0.9,   6,   6};
constexpr Profile kMali{"Mali",          16,   64,            4, false,  512,    64,     0,    64,  0.85,  7,   7};
constexpr Profile kApple{"Apple",        32,  128,            4, false,  512,   128,     0,   128,  1.3,   8,   8};
constexpr Profile kTuring{"Turing",      32, kMostRegisters, 16, false,  512,    64,   256,    64,  1.7,   8,  32};
constexpr Profile kAmpere{"Ampere",      32, kMostRegisters, 16, false,  512,   128,   256,   128,  1.9,   8,  32};
constexpr Profile kHopper{"Hopper",      32, kMostRegisters, 16, false,  512,   128,  2048,   128,  1.755, 8, 132};
// clang-format on

const Profile& amd_profile(const Snapshot& s) {
  if (s.min_subgroup_size != 32) return kGcn;
  constexpr uint32_t kNavi4 = 0x75;  // The first digits of its PCI ids, for drivers from before 8-bit floats.
  if (s.float8 || s.device_id >> 8U == kNavi4) return kRdna4;
  if (s.fast_mixed_dot_product) return kRdna3;
  return s.fast_signed_dot_product ? kRdna2 : kRdna1;
}

const Profile& intel_profile(const Snapshot& s) {
  if (s.min_subgroup_size < 16) return s.matrices.empty() ? kXeLp : kXeHpg;
  constexpr uint32_t kPantherLake = 0xB0;
  constexpr uint32_t kWildcatLake = 0xFD;
  return s.device_id >> 8U == kPantherLake || s.device_id >> 8U == kWildcatLake ? kXe3 : kXe2;
}

/// A multiprocessor holds 32 warps on Turing, 64 on data-centre GPUs and before Turing, and 48 on the others.
const Profile& nvidia_profile(const Snapshot& s) {
  if (s.warps_per_unit == 32 || s.matrices.empty()) return kTuring;
  return s.warps_per_unit == 64 ? kHopper : kAmpere;
}

int units_or_estimate(const Profile& profile, int units, bool is_discrete) {
  if (units > 0) return units;
  return is_discrete ? profile.discrete_units : profile.integrated_units;
}

}  // namespace

const Profile& profile_of(const Snapshot& snapshot) {
  if (snapshot.type == DeviceType::kSoftware) return kSoftware;
  switch (snapshot.vendor_id) {
    case kVendorAmd:
      return amd_profile(snapshot);
    case kVendorApple:
      return kApple;
    case kVendorArm:
      return kMali;
    case kVendorIntel:
      return intel_profile(snapshot);
    case kVendorNvidia:
      return nvidia_profile(snapshot);
    case kVendorQualcomm:
      return kAdreno;
    default:
      return snapshot.driver == Driver::kHoneykrisp ? kApple : kUnknown;
  }
}

const Profile& unknown_profile() { return kUnknown; }

void apply_profile(Tuning& tuning, const Profile& profile, int units, bool is_discrete) {
  tuning.profile = profile.name;
  tuning.compute_units = units_or_estimate(profile, units, is_discrete);
  tuning.threads_per_unit = profile.threads_per_unit;
  tuning.registers = profile.registers;
  // Only on NVIDIA is a tile's estimate of registers known to tell how many workgroups fit a unit.
  tuning.unit_registers = profile.registers == kMostRegisters ? Tuning{}.unit_registers : INT_MAX;
  tuning.unrolled_words = profile.unrolled_words;
  tuning.packs_halves = profile.packs_halves;

  // The fitted rates are Hopper's, stretched by how much less a unit does in the same time.
  const double clock = kHopper.gigahertz / profile.gigahertz;
  const auto slower = [&](int hopper, int own) { return clock * hopper / own; };
  const double arithmetic = slower(kHopper.multiply_adds, profile.multiply_adds);
  const int on_matrices = profile.matrix_multiply_adds > 0 ? profile.matrix_multiply_adds : 4 * profile.multiply_adds;
  tuning.tiers = Tuning{}.tiers;
  for (TierRates& rates : tuning.tiers) {
    const bool is_portable = &rates == tuning.tiers.data();
    rates.multiply_add *= is_portable ? arithmetic : slower(kHopper.matrix_multiply_adds, on_matrices);
    rates.shared_element *= slower(kHopper.shared_bytes, profile.shared_bytes);
    rates.direct_element *= clock;
    rates.serial_multiply_add *= clock;
    rates.total *= arithmetic;
  }
  // Fetching a word and sharing it takes some ten instructions. On NVIDIA the fitted rates already hold that.
  TierRates& portable = tuning.tiers.front();
  if (profile.registers < kMostRegisters) portable.direct_element = 10 * portable.multiply_add;
}

double flops_per_submission(const Profile& profile, int units, bool is_discrete) {
  constexpr double kSeconds = 0.045;
  // The smallest products of an architecture have about a quarter of a middling one's units.
  const double surely = units > 0 ? units : units_or_estimate(profile, units, is_discrete) / 4.0;
  return surely * profile.multiply_adds * 2 * profile.gigahertz * 1e9 * kSeconds;
}

}  // namespace ortvk::gpu
