#include "kernels/gemm/tiling.h"

#include <algorithm>
#include <array>
#include <bit>
#include <span>

namespace ortvk::kernels {
namespace {

constexpr int64_t kFewestStepsInPart = 3;
constexpr int64_t kFewestStepsOfLargeTile = 16;

/// Shared memory for a step's operands, whichever way they lie.
int operand_bytes(const Tile& tile, const gpu::Capabilities& device) {
  const bool is_dense = tile.arithmetic == &kStagedInt8 && device.byte_matrix && device.byte_matrix->k >= 16;
  return (tile.rows + tile.columns + 16) * (tile.depth * (is_dense ? 1 : 2) + 16) * tile.arithmetic->pieces;
}

int strip_bytes(const Tile& tile, const gpu::MatrixShape& matrix, int subgroups) {
  return subgroups * tile.strip * matrix.m * (tile.across * matrix.n + 4) * 4;
}

/// Of a tile on matrices.
int shared_bytes(const Tile& tile, const gpu::Capabilities& device) {
  const Arithmetic& arithmetic = *tile.arithmetic;
  const int passes = arithmetic.pieces > 1 ? 4 : 0;
  if (tile.is_direct()) {
    const int exchanged = device.matrix_order == gpu::MatrixOrder::kEmulatedQuads ? tile.threads * 32 : 0;
    return tile.rows * (tile.depth + 8) * 2 * arithmetic.pieces + exchanged + passes;
  }
  const gpu::MatrixShape matrix = device.matrix.value_or(gpu::MatrixShape{});
  const int subgroups = tile.threads / device.subgroup_size;
  const int line_sums = &arithmetic == &kStagedInt8 ? (tile.rows + tile.columns) * 4 : 0;
  const bool is_emulated = arithmetic.words == Words::kPieces && device.bfloat16 == gpu::Bfloat16::kEmulated;
  const int products = is_emulated ? subgroups * matrix.m * matrix.n * 4 : 0;
  return line_sums + products + passes + std::max(operand_bytes(tile, device), strip_bytes(tile, matrix, subgroups));
}

/// A thread's addresses, counters and temporaries.
constexpr int kOtherRegisters = 24;

/// Those that hold the next steps' operands on their way to shared memory.
int prefetch_registers(const Tile& tile, int lines) {
  const int word_terms = tile.arithmetic->pieces > 1 ? 1 : tile.arithmetic->word_terms();
  return tile.prefetch * lines * (tile.depth / word_terms) / tile.threads;
}

Tile portable_tile(const Arithmetic& arithmetic, int rows, int columns, int down, int across, int prefetch) {
  Tile tile{.arithmetic = &arithmetic,
            .rows = rows,
            .columns = columns,
            .depth = (arithmetic.words == Words::kByteBlocks ? 8 : 16) * arithmetic.word_terms(),
            .threads = rows * columns / (down * across * 16),
            .down = down,
            .across = across,
            .prefetch = prefetch,
            .splits = true};
  tile.registers = down * across * (16 + arithmetic.run_registers) + 4 * (down + across) +
                   prefetch_registers(tile, rows + columns) + kOtherRegisters;
  return tile;
}

/// Subgroups down, across and along the depth; each one's matrices down and across; and a step's depth in matrices.
struct Arrangement {
  int subgroups_down, subgroups_across, depth_lanes, down, across, depth;
};

/// For devices with fewer registers, where more subgroups share a tile.
constexpr std::array<Arrangement, 5> kLeanTiles{
    {{4, 2, 1, 2, 4, 2}, {4, 4, 1, 4, 2, 2}, {4, 4, 1, 2, 2, 2}, {4, 2, 1, 2, 2, 2}, {2, 2, 1, 2, 1, 2}}};
constexpr std::array<Arrangement, 6> kStagedTiles{{{2, 2, 1, 4, 4, 4},
                                                   {2, 2, 1, 4, 3, 4},
                                                   {2, 2, 1, 4, 2, 4},
                                                   {2, 2, 1, 2, 2, 4},
                                                   {1, 1, 8, 2, 2, 16},
                                                   {1, 1, 4, 2, 2, 8}}};
/// For operands in pieces, which fill registers and shared memory sooner.
constexpr std::array<Arrangement, 2> kStagedPieceTiles{{{2, 2, 1, 2, 2, 2}, {2, 2, 1, 1, 1, 2}}};
constexpr std::array<Arrangement, 3> kDirectPieceTiles{{{1, 4, 1, 6, 2, 2}, {1, 4, 1, 4, 1, 2}, {1, 4, 1, 2, 1, 2}}};
constexpr std::array<Arrangement, 12> kDirectTiles{{{1, 4, 1, 8, 2, 4},
                                                    {1, 4, 1, 4, 3, 4},
                                                    {1, 4, 1, 6, 2, 4},
                                                    {1, 4, 1, 3, 3, 4},
                                                    {1, 4, 1, 4, 2, 4},
                                                    {2, 2, 1, 4, 2, 2},
                                                    {1, 4, 1, 3, 2, 8},
                                                    {1, 4, 1, 2, 2, 8},
                                                    {1, 4, 1, 2, 2, 4},
                                                    {4, 1, 1, 2, 2, 4},
                                                    {4, 1, 1, 2, 2, 2},
                                                    {1, 4, 1, 2, 1, 8}}};

/// What loading and widening a code costs, in loads of float16.
constexpr int kLoadsForCode = 3;

/// `matrix` is that of float16. A step of bytes has twice the terms, and so as many words.
Tile staged_tile(const Arrangement& of, const Arithmetic& arithmetic, const gpu::MatrixShape& matrix,
                 const gpu::Capabilities& device) {
  const int subgroup_size = device.subgroup_size;
  const int subgroups = of.subgroups_down * of.subgroups_across * of.depth_lanes;
  Tile tile{.arithmetic = &arithmetic,
            .rows = of.subgroups_down * of.down * matrix.m,
            .columns = of.subgroups_across * of.across * matrix.n,
            .depth = of.depth * matrix.k * arithmetic.word_terms() / 2,
            .threads = subgroups * subgroup_size,
            .down = of.down,
            .across = of.across,
            .prefetch = of.depth_lanes > 1 ? 2 : 1,
            .depth_lanes = of.depth_lanes,
            .strip = of.down,
            .splits = of.down * of.across <= 4 && arithmetic.pieces < 3};
  while (tile.strip > 1 && strip_bytes(tile, matrix, subgroups) > operand_bytes(tile, device)) tile.strip /= 2;
  const int totals = of.down * (of.across + (arithmetic.pieces > 2 ? 1 : 0)) * matrix.m * matrix.n;
  const int in_matrices = totals + (of.down * matrix.m + matrix.n) * matrix.k / 2 * arithmetic.pieces;
  tile.registers = in_matrices / subgroup_size + prefetch_registers(tile, tile.rows + tile.columns) + kOtherRegisters;
  // The sums of a thread's lines: one for each vector that it loads.
  if (&arithmetic == &kStagedInt8) tile.registers += prefetch_registers(tile, tile.rows + tile.columns) / 4;
  return tile;
}

/// `of` counts teams of 32 threads, and matrices of 16 x 16.
Tile direct_tile(const Arrangement& of, const Arithmetic& arithmetic) {
  Tile tile{.arithmetic = &arithmetic,
            .rows = of.subgroups_down * of.down * 16,
            .columns = of.subgroups_across * of.across * 16,
            .depth = of.depth * 16,
            .threads = of.subgroups_down * of.subgroups_across * 32,
            .down = of.down,
            .across = of.across,
            .splits = of.down * of.across <= 8 && (of.depth > 2 || arithmetic.pieces == 2)};
  tile.registers = (8 * of.down + 4 * of.depth) * of.across + prefetch_registers(tile, tile.rows) + kOtherRegisters;
  return tile;
}

gpu::Cost cost_of(const Tile& tile, bool split, const ProductSizes& sizes, const gpu::Tuning& tuning) {
  const TileGrid grid = grid_of(tile, split, sizes.batches, sizes.rows, sizes.columns, sizes.depth, tuning);
  const int64_t parts = grid.parts.offset();
  // The rates of matrices are those of float16, and two bytes cost what one of those does.
  const double depth = tile.shader_depth() / (tile.arithmetic == &kStagedInt8 ? 2.0 : 1.0);
  const double area = tile.rows * tile.columns;
  int shared_lines = tile.rows + (tile.is_direct() ? 0 : tile.columns);
  int fetched_lines = tile.is_direct() ? tile.columns * (tile.widens ? kLoadsForCode : 1) : 0;
  if (const int pieces = tile.arithmetic->pieces; pieces > 1) {
    // Cutting an operand costs about as much as a further piece.
    shared_lines *= pieces + 1;
    fetched_lines *= pieces + 1;
  }
  if (!tile.arithmetic->on_matrices()) {
    // It is each thread's own reads that count.
    shared_lines = tile.threads * 4 * (tile.down + tile.across);
    fetched_lines = tile.rows + tile.columns;
  }
  return {
      .tier = tile.arithmetic->tier,
      .workgroups = grid.tiles.offset() * parts,
      .steps = grid.steps_in_part.offset(),
      .threads = tile.threads,
      .registers = tile.registers,
      .prefetches = tile.prefetch == 2,
      .multiply_adds = area * depth * tile.arithmetic->products(),
      .shared_elements = shared_lines * depth,
      .direct_elements = fetched_lines * depth,
      .totals = area * tile.depth_lanes,
      .merged_totals =
          split ? static_cast<double>(std::max<int64_t>(parts, 1) * sizes.batches * sizes.rows * sizes.columns) : 0};
}

}  // namespace

std::vector<Tile> portable_tiles(const gpu::Capabilities& device, const gpu::Tuning& tuning,
                                 const Arithmetic& arithmetic, int64_t element_bytes) {
  std::vector<Tile> tiles{portable_tile(arithmetic, 128, 128, 2, 2, 1), portable_tile(arithmetic, 128, 64, 2, 2, 1),
                          portable_tile(arithmetic, 64, 64, 2, 1, 1), portable_tile(arithmetic, 64, 32, 1, 1, 2)};
  std::erase_if(tiles, [&](const Tile& tile) {
    // Codes come with a sum or a scale for each line.
    const int64_t line_words = tile.shader_depth() + (arithmetic.word_terms() == 4 ? 1 : 0);
    const bool spills = element_bytes > 4 && tile.down * tile.across > 2;
    return !device.allows_workgroup(tile.threads, (tile.rows + tile.columns + 8) * line_words * element_bytes) ||
           spills;
  });
  drop_greedy(tiles, tuning);
  return tiles;
}

std::vector<Tile> matrix_tiles(const gpu::Capabilities& device, const gpu::Tuning& tuning, const Arithmetic& arithmetic,
                               Work work) {
  if (!device.matrix) return {};
  const bool direct = arithmetic.tier == gpu::Tier::kDirect;
  const auto pieces = static_cast<size_t>(arithmetic.pieces);
  // Three pieces are only for large products, and do without the smallest tile.
  const auto for_pieces = [&](std::span<const Arrangement> all) {
    return all.first(all.size() - (pieces == 3 ? 1 : 0));
  };
  std::vector<Tile> tiles;
  if (direct) {
    for (const Arrangement& each : pieces > 1 ? for_pieces(kDirectPieceTiles) : kDirectTiles) {
      tiles.push_back(direct_tile(each, arithmetic));
    }
    for (Tile& tile : tiles) tile.widens = work == Work::kWidening;
  }
  const Arithmetic& staged = !direct ? arithmetic : (&arithmetic == &kDirect ? kStaged : kStagedBf16.at(pieces - 1));
  const auto add_staged = [&](const Arrangement& each) {
    // Only the smallest problems, where subgroups share the depth, are quicker staged.
    if (direct && each.depth_lanes == 1) return;
    if (work != Work::kRequantizing || each.down * each.across <= 4) {
      tiles.push_back(staged_tile(each, staged, *device.matrix, device));
    }
  };
  if (tuning.registers < gpu::kMostRegisters || work == Work::kRequantizing)
    std::ranges::for_each(kLeanTiles, add_staged);
  std::ranges::for_each(pieces > 1 ? for_pieces(kStagedPieceTiles) : kStagedTiles, add_staged);
  std::erase_if(tiles,
                [&](const Tile& tile) { return !device.allows_workgroup(tile.threads, shared_bytes(tile, device)); });
  if (!direct) {
    std::ranges::stable_sort(tiles, std::greater(), [](const Tile& tile) { return tile.rows * tile.columns; });
  }
  drop_greedy(tiles, tuning);
  return tiles;
}

std::vector<TileChoice> tile_choices(const std::vector<Tile>& tiles, const ProductSizes& sizes,
                                     const gpu::Tuning& tuning) {
  std::vector<TileChoice> choices;
  choices.reserve(2 * tiles.size());
  for (size_t i = 0; i < tiles.size(); ++i) {
    const Tile& tile = tiles[i];
    // A staged tile of odd width stores less well, and pays only where it cuts the columns evenly.
    const bool is_odd = !tile.is_direct() && !std::has_single_bit(static_cast<unsigned>(tile.columns));
    if (is_odd && i + 1 < tiles.size() && sizes.columns % tile.columns != 0) continue;
    const gpu::Cost cost = cost_of(tile, false, sizes, tuning);
    // A large tile that cuts its operands needs another beside it to keep the matrices busy, and a long sum.
    const bool is_alone =
        cost.workgroups * 2 < int64_t{3} * tuning.compute_units || cost.steps < kFewestStepsOfLargeTile;
    if (tile.arithmetic->pieces > 1 && tile.down * tile.across > 4 && is_alone && i + 1 < tiles.size()) continue;
    if (tile.whole) choices.push_back({i, false, cost});
    if (tile.splits) choices.push_back({i, true, cost_of(tile, true, sizes, tuning)});
  }
  return choices;
}

TileGrid grid_of(const Tile& tile, bool split, const ir::Size& batches, const ir::Size& rows, const ir::Size& columns,
                 const ir::Size& depth, const gpu::Tuning& tuning) {
  const ir::Size row_tiles = ceil_div(rows, tile.rows);
  const ir::Size column_tiles = ceil_div(columns, tile.columns);
  const ir::Size tiles = batches * row_tiles * column_tiles;
  const ir::Size steps = ceil_div(depth, tile.depth);
  if (!split) return {row_tiles, column_tiles, tiles, steps, steps, 1};
  // A tile has several loads under way for each thread, so half the usual threads do, unless its steps are short.
  const int per_unit = std::max(tuning.threads_per_unit / 2 / tile.threads, 1) * (tile.shader_depth() < 32 ? 2 : 1);
  const ir::Size wanted_parts = max(ir::Size(per_unit * tuning.compute_units) / max(tiles, 1), 1);
  const ir::Size steps_in_part = max(ceil_div(steps, wanted_parts), kFewestStepsInPart);
  return {row_tiles, column_tiles, tiles, steps, steps_in_part, ceil_div(steps, steps_in_part)};
}

}  // namespace ortvk::kernels
