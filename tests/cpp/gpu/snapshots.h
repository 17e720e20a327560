// Snapshots shaped like real devices, for testing policy without the hardware.
#pragma once

#include <cstdint>

#include "gpu/adapter/snapshot.h"

namespace ortvk::gpu::snapshots {

inline constexpr int64_t kGiB = int64_t{1} << 30;

/// Has what we require, and nothing optional.
inline Snapshot plain(const char* name, uint32_t vendor, DeviceType type, int64_t memory_bytes) {
  Snapshot s;
  s.name = s.uuid = name;
  s.vendor_id = vendor;
  s.type = type;
  s.api_minor = 2;
  s.compute_queue = s.buffer_device_address = s.timeline_semaphores = s.storage8 = s.storage16 = s.int64 = true;
  s.max_invocations = 1024;
  s.shared_bytes = 32 << 10;
  s.max_groups = 65535;
  s.memory_bytes = memory_bytes;
  s.max_allocation = 4 * kGiB;
  return s;
}

inline Snapshot with_subgroups(Snapshot s, int min_size, int max_size) {
  s.subgroup_operations = s.subgroup_extended_types = s.full_subgroups = s.subgroup_size_control = true;
  s.float16 = s.memory_model = true;
  s.min_subgroup_size = min_size;
  s.max_subgroup_size = max_size;
  s.max_subgroups = 64;
  return s;
}

inline Snapshot h100() {
  Snapshot s = with_subgroups(plain("H100", kVendorNvidia, DeviceType::kDiscrete, 80 * kGiB), 32, 32);
  s.float64 = s.dot_product = s.fast_signed_dot_product = s.fast_mixed_dot_product = true;
  s.matrices = {{16, 8, 8}, {16, 16, 16}, {16, 8, 16}};
  s.bfloat16_matrices = {{16, 16, 16}};
  s.shared_bytes = 48 << 10;
  s.compute_units = 132;
  s.warps_per_unit = 64;
  s.mappable_bytes = s.memory_bytes;
  return s;
}

inline Snapshot radeon(Driver driver, bool rdna3) {
  Snapshot s = with_subgroups(plain("Radeon", kVendorAmd, DeviceType::kDiscrete, 16 * kGiB), 32, 64);
  s.driver = driver;
  s.fast_mixed_dot_product = rdna3;
  s.matrices = {{16, 16, 16}};
  s.mappable_bytes = 256 << 20;
  return s;
}

inline Snapshot intel(DeviceType type, int min_subgroup_size) {
  Snapshot s = with_subgroups(plain("Intel", kVendorIntel, type, 24 * kGiB), min_subgroup_size, 32);
  s.matrices = {{8, min_subgroup_size, 16}};
  s.mappable_bytes = s.memory_bytes;
  return s;
}

inline Snapshot apple() {
  Snapshot s = with_subgroups(plain("M2", kVendorApple, DeviceType::kIntegrated, 16 * kGiB), 4, 32);
  s.driver = Driver::kMoltenVk;
  s.subgroup_size_control = false;
  s.mappable_bytes = s.memory_bytes;
  return s;
}

inline Snapshot accelerator() { return plain("NPU", 0x1234, DeviceType::kAccelerator, 32 * kGiB); }

inline Snapshot software() { return plain("llvmpipe", 0x10005, DeviceType::kSoftware, 128 * kGiB); }

}  // namespace ortvk::gpu::snapshots
