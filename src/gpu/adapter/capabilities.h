// What a device allows, free of vendor names and Vulkan types.
#pragma once

#include <cstdint>
#include <optional>

namespace ortvk::gpu {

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
  kQuads,          ///< As kernels/glsl/quads.glsl describes. The kernels that need it are checked before use.
  kEmulatedQuads,  ///< The same through shared memory, to test the kernels that need it on other devices.
};

/// Whether cooperative matrices take bfloat16.
enum class Bfloat16 : uint8_t {
  kNone,
  kNative,
  kEmulated,  ///< To test the kernels that need it on other devices.
};

/// The dot products of four packed bytes that are quicker than multiplying floats.
enum class ByteDots : uint8_t {
  kNone,
  kMixed,  ///< Only signed by unsigned.
  kSigned,
};

/// The defaults are what Vulkan guarantees.
struct Capabilities {
  /// The size that pipelines may require, with full subgroups. 0 if it cannot be fixed, or if subgroup arithmetic and
  /// shuffles are missing or not trusted.
  int subgroup_size = 0;
  int max_invocations = 128;  ///< In one workgroup, and along its x axis.
  int shared_bytes = 16 << 10;
  int max_groups = 65535;  ///< Along each axis of a dispatch.

  bool int64 = false;    ///< Without it, shaders compute on pairs of words, and have no float64.
  bool float16 = false;  ///< Arithmetic. Every usable device can load and store 8- and 16-bit values.
  bool float64 = false;
  bool subgroup_float16 = false;       ///< Subgroup operations take float16 values and vectors.
  bool keeps_float_specials = false;   ///< A shader may ask for SignedZeroInfNanPreserve on 32 bits.
  bool keeps_double_specials = false;  ///< The same on 64 bits.
  /// A shader without float64 may ask that float16 rounds to even, and keeps subnormals, infinities and NaN.
  bool converts_halves = false;
  bool fuses_multiply_add = false;  ///< `fma` is known to round once.

  ByteDots byte_dots = ByteDots::kNone;
  bool half_dots = false;  ///< One instruction adds the products of two float16 pairs to a float32.
  bool reports_spills = false;

  std::optional<MatrixShape> matrix;  ///< KHR, subgroup scope, f16 x f16 + f32. Needs the Vulkan memory model.
  /// The same for int8 x int8 + int32. It has `matrix`'s rows and columns, and once or twice its depth.
  std::optional<MatrixShape> byte_matrix;
  Bfloat16 bfloat16 = Bfloat16::kNone;  ///< In `matrix`'s shape.
  MatrixOrder matrix_order = MatrixOrder::kUnknown;
  bool matrix_attention = true;  ///< False where the driver miscompiles attention on KHR matrices.

  bool unified_memory = false;       ///< The device works in the host's own memory.
  bool mappable_memory = false;      ///< Device memory is worth asking for as mapped.
  int64_t max_allocation = 1 << 30;  ///< Bytes in one buffer.
  bool wide_offsets = false;         ///< An offset within a buffer may need more than 32 bits.

  [[nodiscard]] bool allows_workgroup(int threads, int64_t shared) const {
    return threads <= max_invocations && shared <= shared_bytes;
  }

  bool operator==(const Capabilities&) const = default;
};

}  // namespace ortvk::gpu
