// What a driver says about one device, as plain data, so that policy can be tested without the hardware.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "gpu/adapter/capabilities.h"

namespace ortvk::gpu {

/// From best to worst. An accelerator is compute-only: neither a GPU nor a CPU.
enum class DeviceType : uint8_t { kDiscrete, kIntegrated, kVirtual, kAccelerator, kSoftware };

/// The drivers that some rule tells apart.
enum class Driver : uint8_t {
  kOther,
  kRadv,
  kAmdOpenSource,
  kAmdProprietary,
  kNvidia,
  kNvk,
  kHoneykrisp,
  kMoltenVk,
  kDozen
};

inline constexpr uint32_t kVendorAmd = 0x1002;
inline constexpr uint32_t kVendorApple = 0x106B;
inline constexpr uint32_t kVendorArm = 0x13B5;
inline constexpr uint32_t kVendorIntel = 0x8086;
inline constexpr uint32_t kVendorNvidia = 0x10DE;
inline constexpr uint32_t kVendorQualcomm = 0x5143;

struct Snapshot {
  std::string name;
  uint32_t vendor_id = 0;
  uint32_t device_id = 0;
  DeviceType type = DeviceType::kDiscrete;
  Driver driver = Driver::kOther;
  std::string driver_text;  ///< Name and version.
  uint32_t driver_version = 0;
  int api_major = 1;
  int api_minor = 0;
  int api_patch = 0;
  std::string uuid;         ///< Empty if unknown, as are the next two.
  std::string luid;         ///< Windows' identity of the adapter, on which all of its drivers agree.
  std::string pci_address;  ///< Like 0000:01:00.0.

  bool compute_queue = false;
  bool buffer_device_address = false;
  bool timeline_semaphores = false;
  bool storage8 = false;
  bool storage16 = false;

  bool int64 = false;
  bool float8 = false;
  bool float16 = false;
  bool float64 = false;
  bool keeps_float_specials = false;
  bool keeps_double_specials = false;
  bool controls_halves = false;  ///< Rounding to even, subnormals and specials on 16 bits, apart from those on 32.
  bool memory_model = false;
  bool dot_product = false;  ///< Of packed 8-bit integers, whether or not the hardware has them.
  bool fast_signed_dot_product = false;
  bool fast_mixed_dot_product = false;  ///< Signed by unsigned, which AMD has from RDNA3 on.
  bool half_dot_product = false;        ///< Of two float16 pairs, into a float32.
  bool statistics = false;              ///< The driver can say what it made of a shader.

  bool subgroup_operations = false;  ///< Basic, vote, ballot, arithmetic and shuffles, in compute shaders.
  bool subgroup_extended_types = false;
  bool full_subgroups = false;
  bool subgroup_size_control = false;  ///< A compute pipeline can choose between the next two.
  int min_subgroup_size = 0;
  int max_subgroup_size = 0;
  int max_subgroups = 0;  ///< In a workgroup of a pipeline that chooses its size.

  std::vector<MatrixShape> matrices;       ///< KHR, subgroup scope, float16 x float16 + float32.
  std::vector<MatrixShape> byte_matrices;  ///< The same for int8 x int8 + int32, without saturation.
  std::vector<MatrixShape> bfloat16_matrices;

  int max_invocations = 0;
  int shared_bytes = 0;
  int max_groups = 0;
  int compute_units = 0;   ///< 0 if the driver does not say.
  int warps_per_unit = 0;  ///< NVIDIA only.

  int64_t memory_bytes = 0;      ///< The largest device-local heap.
  int64_t mappable_bytes = 0;    ///< The largest device-local heap that the host can map coherently.
  int64_t all_memory_bytes = 0;  ///< All heaps together.
  int64_t max_allocation = 0;

  [[nodiscard]] bool chooses_subgroup_size() const {
    return subgroup_size_control && min_subgroup_size != max_subgroup_size;
  }
};

}  // namespace ortvk::gpu
