// The tiles that a GEMM can be cut into on a device, and what each costs.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "gpu/adapter/capabilities.h"
#include "ir/size.h"
#include "kernels/kernel.h"

namespace ortvk::kernels {

/// What a tile's operands are made of.
enum class Words : uint8_t {
  kPlain,       ///< One term each, of the product's own type.
  kHalves,      ///< Two float16 terms.
  kPieces,      ///< Two terms, of each piece of bfloat16 that they are cut into.
  kBytes,       ///< Four codes.
  kByteBlocks,  ///< The same, with a scale for each step.
};

/// One way to multiply tiles, with a shader of its own.
struct Arithmetic {
  std::string_view name;
  std::string_view file;
  Words words = Words::kPlain;
  bool is_checked = false;  ///< Whether it rests on matrices or dot products.
  int run_registers = 0;    ///< For each 16 totals, to hold a step's own sums.
  gpu::Tier tier = gpu::Tier::kPortable;
  int pieces = 1;

  /// The products of pieces that stand for one of terms.
  [[nodiscard]] int products() const { return pieces * (pieces + 1) / 2; }
  [[nodiscard]] bool on_matrices() const { return tier != gpu::Tier::kPortable; }
  [[nodiscard]] int word_terms() const { return words == Words::kPlain ? 1 : (words < Words::kBytes ? 2 : 4); }
  [[nodiscard]] int vector_terms() const { return 4 * word_terms(); }
};

inline constexpr Arithmetic kPortable{"portable", "gemm_portable.comp"};
inline constexpr Arithmetic kF16{"f16", "gemm_f16.comp", Words::kHalves};
inline constexpr Arithmetic kF16Sums{"f16-sums", "gemm_f16_sums.comp", Words::kHalves, false, 16};
inline constexpr Arithmetic kDot2{"dot2", "gemm_dot2.comp", Words::kHalves, true};
inline constexpr Arithmetic kDot4{"dot4", "gemm_dot4.comp", Words::kBytes, true};
inline constexpr Arithmetic kDot4Blocks{"dot4-blocks", "gemm_dot4_blocks.comp", Words::kByteBlocks, true, 16};
inline constexpr Arithmetic kStaged{"staged", "gemm_staged.comp", Words::kHalves, true, 0, gpu::Tier::kStaged};
inline constexpr Arithmetic kStagedInt8{"staged-int8",     "gemm_staged_int8.comp", Words::kBytes, true, 0,
                                        gpu::Tier::kStaged};
/// By the number of pieces, less one.
inline constexpr std::array<Arithmetic, 3> kStagedBf16{
    {{"staged-bf16", "gemm_staged_bf16.comp", Words::kPieces, true, 0, gpu::Tier::kStaged, 1},
     {"staged-bf16x2", "gemm_staged_bf16.comp", Words::kPieces, true, 0, gpu::Tier::kStaged, 2},
     {"staged-bf16x3", "gemm_staged_bf16.comp", Words::kPieces, true, 0, gpu::Tier::kStaged, 3}}};
inline constexpr Arithmetic kDirect{"direct", "gemm_direct.comp", Words::kHalves, true, 0, gpu::Tier::kDirect};
inline constexpr std::array<Arithmetic, 3> kDirectBf16{
    {{"direct-bf16", "gemm_direct_bf16.comp", Words::kPieces, true, 0, gpu::Tier::kDirect, 1},
     {"direct-bf16x2", "gemm_direct_bf16.comp", Words::kPieces, true, 0, gpu::Tier::kDirect, 2},
     {"direct-bf16x3", "gemm_direct_bf16.comp", Words::kPieces, true, 0, gpu::Tier::kDirect, 3}}};

struct Tile {
  const Arithmetic* arithmetic = &kPortable;
  int rows = 0;
  int columns = 0;
  int depth = 0;  ///< In terms.
  int threads = 0;
  int down = 0;  ///< What one subgroup holds in matrices, or one thread in blocks of 4 x 4.
  int across = 0;
  int prefetch = 1;     ///< Steps whose loads are under way at once: 1 or 2.
  int depth_lanes = 1;  ///< Subgroups that share the depth of a step.
  int strip = 1;        ///< Rows of matrices that pass through shared memory together on their way out.
  bool whole = true;    ///< Whether it is offered without split-K.
  bool splits = false;  ///< Whether it is offered with split-K.
  bool widens = false;  ///< Whether the columns' operand is codes, which each tile widens anew.
  int registers = 0;    ///< Of one thread, as an estimate.

  [[nodiscard]] bool is_direct() const { return arithmetic->tier == gpu::Tier::kDirect; }
  /// The depth in what its shader counts: words without matrices, and otherwise terms.
  [[nodiscard]] int shader_depth() const {
    return arithmetic->on_matrices() ? depth : depth / arithmetic->word_terms();
  }
};

/// What a tile does beside multiplying.
enum class Work : uint8_t {
  kPlain,
  kWidening,      ///< The columns' operand is codes.
  kRequantizing,  ///< It rounds its totals to bytes, which takes so long that only other workgroups' steps can hide it.
};

struct ProductSizes {
  int64_t batches = 1;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t depth = 1;
};

struct TileChoice {
  size_t tile = 0;
  bool split = false;
  gpu::Cost cost;
};

/// Those that fit the device, largest first. Never empty.
std::vector<Tile> portable_tiles(const gpu::Capabilities& device, const gpu::Tuning& tuning,
                                 const Arithmetic& arithmetic, int64_t element_bytes = 4);
/// Empty if the device has no cooperative matrices. For the direct tier, the smallest problems' tiles are staged.
std::vector<Tile> matrix_tiles(const gpu::Capabilities& device, const gpu::Tuning& tuning, const Arithmetic& arithmetic,
                               Work work = Work::kPlain);

/// Each that is worth pricing for these sizes.
std::vector<TileChoice> tile_choices(const std::vector<Tile>& tiles, const ProductSizes& sizes,
                                     const gpu::Tuning& tuning);

/// How a product's work is dealt out to workgroups.
struct TileGrid {
  ir::Size row_tiles;
  ir::Size column_tiles;
  ir::Size tiles;  ///< Of all batches.
  ir::Size steps;
  ir::Size steps_in_part;
  ir::Size parts;  ///< The workgroups that share a tile's steps. A split sum of no terms has none.
};
TileGrid grid_of(const Tile& tile, bool split, const ir::Size& batches, const ir::Size& rows, const ir::Size& columns,
                 const ir::Size& depth, const gpu::Tuning& tuning);

}  // namespace ortvk::kernels
