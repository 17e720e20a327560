// What a device can do and how it should be used, free of vendor names and Vulkan types.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace ortvk::gpu {

struct Snapshot;

/// How far epilogues and elementwise chains fuse. `kBasic` is DirectML's table for compute-only devices.
enum class Fusion : uint8_t { kNone, kBasic, kAll };

/// A cooperative product of an m x k by a k x n matrix.
struct MatrixShape {
  int m = 0;
  int n = 0;
  int k = 0;

  bool operator==(const MatrixShape&) const = default;
};

/// Which thread holds which element of a cooperative matrix. Vulkan does not say.
enum class MatrixOrder : uint8_t {
  kUnknown,
  kQuads,          ///< As kernels/glsl/quads.glsl describes. The runtime confirms it on the device before use.
  kEmulatedQuads,  ///< The same through shared memory, to test the kernels that need it on other devices.
};

/// The defaults are what Vulkan guarantees.
struct Traits {
  /// The size that pipelines may require, with full subgroups. 0 if it cannot be fixed, or if subgroup arithmetic and
  /// shuffles are missing or not trusted.
  int subgroup_size = 0;
  int max_invocations = 128;  ///< In one workgroup, and along its x axis.
  int shared_bytes = 16 << 10;
  int max_groups = 65535;  ///< Along each axis of a dispatch.
  int compute_units = 1;   ///< From a vendor extension, or else an estimate by device type.

  bool float16 = false;  ///< Arithmetic. Every usable device can load and store 8- and 16-bit values.
  bool float64 = false;
  bool subgroup_float16 = false;  ///< Subgroup operations take float16 values and vectors.
  bool int8 = false;
  bool int16 = false;
  bool keeps_float_specials = false;   ///< A shader may ask for SignedZeroInfNanPreserve on 32 bits.
  bool keeps_double_specials = false;  ///< The same on 64 bits.
  /// A shader without float64 may ask that float16 rounds to even, and keeps subnormals, infinities and NaN.
  bool converts_halves = false;
  bool fuses_multiply_add = false;  ///< `fma` is known to round once.

  std::optional<MatrixShape> matrix;  ///< KHR, subgroup scope, f16 x f16 + f32. Needs the Vulkan memory model.
  MatrixOrder matrix_order = MatrixOrder::kUnknown;
  bool matrix_attention = true;  ///< False where the driver miscompiles attention on KHR matrices.

  bool unified_memory = false;       ///< The device works in the host's own memory.
  bool mappable_memory = false;      ///< The host can write to all of the device's memory.
  int64_t max_allocation = 1 << 30;  ///< Bytes in one buffer.
  bool wide_offsets = false;         ///< An offset within a buffer may need more than 32 bits.

  bool unrolls_loops = true;  ///< False for software drivers, where unrolled shaders take seconds to compile.

  /// For tests and tuning: kernels that have tiles take this one of their variants, counting round, and not the best.
  std::optional<int> variant;
  Fusion fusion = Fusion::kAll;
  double flops_per_submission = 1e9;  ///< Work that stays well under the system's watchdog.
  int timeout_seconds = 60;           ///< How long one submission may take before a wait gives up.

  bool operator==(const Traits&) const = default;
};

/// A pure function: all vendor rules are applied here.
Traits traits_of(const Snapshot& snapshot);

/// Takes the named ability away, to run a weaker device's paths. Returns false if the name is not in `mask_names()`.
bool mask(Traits& traits, std::string_view name);

std::span<const std::string_view> mask_names();

}  // namespace ortvk::gpu
