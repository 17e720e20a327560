#include "gpu/adapter/traits.h"

#include <algorithm>
#include <array>

#include "gpu/adapter/profiles.h"
#include "gpu/adapter/snapshot.h"
#include "gpu/memory/buffer.h"

namespace ortvk::gpu {
namespace {

constexpr int kQuadsSubgroupSize = 32;
constexpr MatrixShape kPreferredMatrix{16, 16, 16};

void forget_matrix_order(Traits& traits) { traits.capabilities.matrix_order = MatrixOrder::kUnknown; }

void emulate_quads(Traits& traits) {
  if (traits.capabilities.matrix) traits.capabilities.matrix_order = MatrixOrder::kEmulatedQuads;
}

void emulate_bfloat16(Traits& traits) {
  if (traits.capabilities.matrix) traits.capabilities.bfloat16 = Bfloat16::kEmulated;
}

void drop_bfloat16(Traits& traits) { traits.capabilities.bfloat16 = Bfloat16::kNone; }

void drop_matrices(Traits& traits) {
  drop_bfloat16(traits);
  traits.capabilities.matrix.reset();
  traits.capabilities.byte_matrix.reset();
  forget_matrix_order(traits);
}

void drop_subgroups(Traits& traits) {
  traits.capabilities.subgroup_size = 0;
  traits.capabilities.subgroup_float16 = false;
  drop_matrices(traits);
}

void drop_float16(Traits& traits) {
  traits.capabilities.float16 = false;
  traits.capabilities.converts_halves = false;
  traits.capabilities.half_dots = false;
  traits.capabilities.subgroup_float16 = false;
  drop_matrices(traits);
}

void drop_int64(Traits& traits) { traits.capabilities.int64 = traits.capabilities.float64 = false; }

void drop_dot_products(Traits& traits) {
  traits.capabilities.byte_dots = ByteDots::kNone;
  traits.capabilities.byte_matrix.reset();
  traits.capabilities.half_dots = false;
}

void mix_dot_products(Traits& traits) {
  traits.capabilities.byte_dots = std::min(traits.capabilities.byte_dots, ByteDots::kMixed);
}

void forget_architecture(Traits& traits) {
  apply_profile(traits.tuning, unknown_profile(), 0, !traits.capabilities.unified_memory);
}

void lower_limits(Traits& traits) {
  Capabilities& device = traits.capabilities;
  const Capabilities guaranteed;
  device.max_invocations = std::min(device.max_invocations, guaranteed.max_invocations);
  device.shared_bytes = std::min(device.shared_bytes, guaranteed.shared_bytes);
  device.max_groups = std::min(device.max_groups, guaranteed.max_groups);
  device.max_allocation = std::min(device.max_allocation, guaranteed.max_allocation);
}

void hide_memory(Traits& traits) { traits.capabilities.mappable_memory = traits.capabilities.unified_memory = false; }

/// Little enough that the dispatches of small tests are sliced.
void start_with_short_submissions(Traits& traits) { traits.tuning.flops_per_submission = 1e5; }

void shorten_submissions(Traits& traits) {
  start_with_short_submissions(traits);
  traits.tuning.submission_us = 0;
}

void fuse_basic(Traits& traits) { traits.tuning.fusion = std::min(traits.tuning.fusion, Fusion::kBasic); }

struct Mask {
  std::string_view name;
  void (*apply)(Traits&);
};

constexpr std::array kMasks{
    Mask{"no_matrices", drop_matrices},
    Mask{"no_subgroups", drop_subgroups},
    Mask{"no_float16", drop_float16},
    Mask{"no_float64", [](Traits& traits) { traits.capabilities.float64 = false; }},
    Mask{"no_int64", drop_int64},
    Mask{"no_dot_products", drop_dot_products},
    Mask{"mixed_dot_products", mix_dot_products},
    Mask{"unknown_device", forget_architecture},
    Mask{"every_tile", [](Traits& traits) { traits.tuning.lists_every_tile = true; }},
    Mask{"short_first_submissions", start_with_short_submissions},
    Mask{"minimum_limits", lower_limits},
    Mask{"compute_only", fuse_basic},
    Mask{"no_mapped_memory", hide_memory},
    Mask{"no_matrix_order", forget_matrix_order},
    Mask{"emulated_quads", emulate_quads},
    Mask{"no_bfloat16", drop_bfloat16},
    Mask{"emulated_bfloat16", emulate_bfloat16},
    Mask{"short_submissions", shorten_submissions},
    Mask{"wide_offsets", [](Traits& traits) { traits.capabilities.wide_offsets = true; }},
    Mask{"no_fma", [](Traits& traits) { traits.capabilities.fuses_multiply_add = false; }},
};

bool amd_driver_before_rdna3(const Snapshot& s) {
  return (s.driver == Driver::kAmdProprietary || s.driver == Driver::kAmdOpenSource) && !s.fast_mixed_dot_product;
}

struct Rule {
  bool (*matches)(const Snapshot&);
  void (*apply)(Traits&);
};

/// Where a device should not be taken at its word. The findings are those of ggml, ncnn and MoltenVK.
constexpr std::array kRules{
    // These drivers advertise matrices on hardware that has none, and their shuffles of float16 vectors are wrong.
    Rule{amd_driver_before_rdna3, drop_matrices},
    Rule{amd_driver_before_rdna3, [](Traits& traits) { traits.capabilities.subgroup_float16 = false; }},
    // Matrices are slower than plain arithmetic before Xe2, the first without 8-lane subgroups.
    Rule{[](const Snapshot& s) { return s.vendor_id == kVendorIntel && s.min_subgroup_size < 16; }, drop_matrices},
    // Adreno's matrices are slow or wrong.
    Rule{[](const Snapshot& s) { return s.vendor_id == kVendorQualcomm; }, drop_matrices},
    // Turing, the only generation with 32 warps a multiprocessor, miscompiles attention on KHR matrices.
    Rule{[](const Snapshot& s) { return s.vendor_id == kVendorNvidia && s.warps_per_unit == 32; },
         [](Traits& traits) { traits.capabilities.matrix_attention = false; }},
    // Subgroup arithmetic fails on Macs with AMD GPUs.
    Rule{[](const Snapshot& s) { return s.driver == Driver::kMoltenVk && s.vendor_id == kVendorAmd; }, drop_subgroups},
    // DirectML fuses little on compute-only devices.
    Rule{[](const Snapshot& s) { return s.type == DeviceType::kAccelerator; }, fuse_basic},
};

int subgroup_size(const Snapshot& s) {
  if (!s.subgroup_operations || !s.full_subgroups || s.min_subgroup_size <= 0) return 0;
  if (s.min_subgroup_size == s.max_subgroup_size) return s.min_subgroup_size;
  // MoltenVK gives a range that no pipeline can choose from, but Apple's GPUs compute only at its top.
  if (s.driver == Driver::kMoltenVk && s.vendor_id == kVendorApple) return s.max_subgroup_size;
  if (!s.subgroup_size_control) return 0;
  return std::min(std::max(profile_of(s).subgroup_size, s.min_subgroup_size), s.max_subgroup_size);
}

ByteDots byte_dots(const Snapshot& s) {
  if (s.fast_signed_dot_product || (s.dot_product && s.type == DeviceType::kSoftware)) return ByteDots::kSigned;
  return s.fast_mixed_dot_product ? ByteDots::kMixed : ByteDots::kNone;
}

std::optional<MatrixShape> matrix_shape(const Snapshot& s) {
  if (s.matrices.empty()) return std::nullopt;
  if (std::ranges::find(s.matrices, kPreferredMatrix) != s.matrices.end()) return kPreferredMatrix;
  return std::ranges::max(s.matrices, {}, [](const MatrixShape& shape) { return shape.m * shape.n * shape.k; });
}

std::optional<MatrixShape> byte_matrix_shape(const Snapshot& s, const MatrixShape& of_floats) {
  for (const int depth : {2 * of_floats.k, of_floats.k}) {
    const MatrixShape shape{of_floats.m, of_floats.n, depth};
    if (std::ranges::count(s.byte_matrices, shape) > 0) return shape;
  }
  return std::nullopt;
}

Capabilities capabilities_of(const Snapshot& snapshot) {
  Capabilities device;
  device.subgroup_size = subgroup_size(snapshot);
  device.max_invocations = snapshot.max_invocations;
  if (device.subgroup_size != 0 && snapshot.chooses_subgroup_size()) {
    const int64_t in_subgroups = int64_t{snapshot.max_subgroups} * device.subgroup_size;
    device.max_invocations = static_cast<int>(std::min<int64_t>(device.max_invocations, in_subgroups));
  }
  device.shared_bytes = snapshot.shared_bytes;
  device.max_groups = snapshot.max_groups;

  device.float16 = snapshot.float16;
  device.int64 = snapshot.int64;
  device.float64 = snapshot.float64 && snapshot.int64;
  device.byte_dots = byte_dots(snapshot);
  device.half_dots = snapshot.float16 && snapshot.half_dot_product;
  // NVIDIA's own driver has no count of spills among its statistics.
  device.reports_spills = snapshot.statistics && snapshot.driver != Driver::kNvidia;
  device.subgroup_float16 = device.subgroup_size != 0 && snapshot.float16 && snapshot.subgroup_extended_types;
  device.keeps_float_specials = snapshot.keeps_float_specials;
  device.keeps_double_specials = snapshot.keeps_double_specials;
  device.converts_halves = snapshot.float16 && snapshot.controls_halves;
  // Mesa splits it on lavapipe and on AMD's older GPUs, and other drivers have not been tried.
  device.fuses_multiply_add = snapshot.vendor_id == kVendorNvidia;

  if (device.subgroup_size != 0 && device.float16 && snapshot.memory_model) {
    device.matrix = matrix_shape(snapshot);
    // Its kernel sums the operands' lines by dot products.
    if (device.matrix && device.byte_dots != ByteDots::kNone)
      device.byte_matrix = byte_matrix_shape(snapshot, *device.matrix);
    if (device.matrix && std::ranges::count(snapshot.bfloat16_matrices, *device.matrix) > 0)
      device.bfloat16 = Bfloat16::kNative;
    const bool may_have_quads = device.matrix == kPreferredMatrix && device.subgroup_size == kQuadsSubgroupSize;
    if (may_have_quads && snapshot.vendor_id == kVendorNvidia) device.matrix_order = MatrixOrder::kQuads;
  }

  device.unified_memory = snapshot.type == DeviceType::kIntegrated || snapshot.type == DeviceType::kSoftware;
  device.mappable_memory =
      device.unified_memory || (snapshot.mappable_bytes > 0 && snapshot.mappable_bytes >= snapshot.memory_bytes);
  // A block gives up to one alignment for aligning its address.
  device.max_allocation = std::max<int64_t>(snapshot.max_allocation / Buffer::kAlignment - 1, 0) * Buffer::kAlignment;
  device.wide_offsets = device.max_allocation > int64_t{1} << 32U;
  return device;
}

Tuning tuning_of(const Snapshot& snapshot) {
  const Profile& profile = profile_of(snapshot);
  const bool is_discrete = snapshot.type == DeviceType::kDiscrete;
  Tuning tuning;
  apply_profile(tuning, profile, snapshot.compute_units, is_discrete);
  tuning.flops_per_submission = flops_per_submission(profile, snapshot.compute_units, is_discrete);
  // An integrated GPU shares its power and its cooling with the processor.
  if (snapshot.type == DeviceType::kIntegrated) tuning.poll_us = 200;
  if (snapshot.type == DeviceType::kSoftware) {
    tuning.unrolls_loops = false;
    tuning.poll_us = 0;
    // It has no watchdog.
    tuning.flops_per_submission = 100e9;
    tuning.submission_us = 60e6;
    tuning.timeout_seconds = 3600;
  }
  return tuning;
}

}  // namespace

Traits traits_of(const Snapshot& snapshot) {
  Traits traits{capabilities_of(snapshot), tuning_of(snapshot)};
  for (const Rule& rule : kRules) {
    if (rule.matches(snapshot)) rule.apply(traits);
  }
  return traits;
}

bool mask(Traits& traits, std::string_view name) {
  for (const Mask& entry : kMasks) {
    if (entry.name != name) continue;
    entry.apply(traits);
    return true;
  }
  return false;
}

std::span<const std::string_view> mask_names() {
  static constexpr auto kNames = [] {
    std::array<std::string_view, kMasks.size()> names;
    std::ranges::transform(kMasks, names.begin(), &Mask::name);
    return names;
  }();
  return kNames;
}

}  // namespace ortvk::gpu
