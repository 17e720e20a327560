// What is fast on a device. Any values give right results.
//
// The defaults are fitted to an NVIDIA H100, by timing each candidate (debug=candidate=NAME) on the layers of
// convolutional networks and transformers. profiles.cc has the other architectures, and tuned.h what was measured here.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace ortvk::gpu {

/// How far epilogues and elementwise chains fuse. `kBasic` is DirectML's table for compute-only devices.
enum class Fusion : uint8_t { kNone, kBasic, kAll };

/// Where a tile's arithmetic runs: in threads, on cooperative matrices that pass through shared memory, or on matrices
/// that are loaded straight from memory.
enum class Tier : uint8_t { kPortable, kStaged, kDirect };

/// Microseconds of one compute unit, for a loop of steps over a tile. Only their ratios matter.
struct TierRates {
  // What a step adds while other workgroups hide its waits.
  double multiply_add = 0;
  double shared_element = 0;  ///< That passes through shared memory.
  double direct_element = 0;  ///< That goes from memory to registers.
  // The least that a step takes.
  double wait = 0;
  double prefetched_wait = 0;      ///< With two steps' loads under way.
  double exposed_share = 0;        ///< Of the step's own time.
  double serial_multiply_add = 0;  ///< Of one thread.
  // The first loads and the epilogue.
  double setup = 0;
  double total = 0;

  bool operator==(const TierRates&) const = default;
};

inline constexpr int kMostRegisters = 255;

struct Tuning {
  std::string_view profile;        ///< The name of the architecture that the figures are for.
  int compute_units = 1;           ///< From a vendor extension, or else an estimate by device type.
  int threads_per_unit = 512;      ///< That keep one compute unit's memory requests in flight.
  int registers = kMostRegisters;  ///< Of 32 bits, that a thread may have. Tiles that need more are not listed.
  int unit_registers = 1 << 16;    ///< That all the threads of a compute unit share.
  bool lists_every_tile = false;   ///< Whatever it needs, so that all can be timed.
  int unrolled_words = 16;         ///< Of a tile's depth. Some compilers load all that is unrolled at once, and spill.
  bool packs_halves = false;       ///< Whether float16 operands are better left packed, even for float32 sums.

  std::array<TierRates, 3> tiers{{{4.8e-6, 8.4e-6, 0, 0.3, 0.3, 0, 1.0 / 1400, 0.5, 1e-4},
                                  {2.8e-7, 2.8e-5, 0, 0.45, 0.25, 0.8, 0, 0, 1.4e-4},
                                  {3e-7, 4.15e-5, 1.3e-5, 0.49, 0.49, 0.73, 0, 0, 0.5e-4}}};
  double interference = 0.15;  ///< The share of a step that each further workgroup adds to one that waits.
  double merge_us = 3.5;       ///< The second dispatch of a split sum.
  double merge_us_per_total = 3.5e-6;

  int64_t cached_elements = 8 << 20;  ///< An operand with more does not stay in the cache while the rows go by.
  int64_t row_registers = 32;         ///< That a thread may spend on its share of a row.
  int64_t attention_features = 256;   ///< Beyond this an attention's totals no longer fit a thread's registers.
  int64_t few_terms = 16;             ///< A thread's share of a sum below which more threads cost more than they save.
  int64_t gemv_rows = 4;              ///< Up to this many rows, a product is bound by reading its weights.
  int64_t streamed_rows = 16;         ///< The same for quantised weights, if the other way has no matrices.
  int64_t gemv_depth = 64;            ///< A shorter sum would leave most of a subgroup idle there.
  int64_t deep_sum = 2304;            ///< From so many terms on, split-K among large tiles may beat whole smaller ones.
  int64_t few_keys = 256;             ///< So few steps of an attention are not worth a longer shader.
  int64_t keys_in_part = 128;  ///< A decoding step with no more keys is quicker than the dispatch that merges parts.
  int64_t few_scan_tiles = 4;  ///< Walking this many takes about as long as a second dispatch.
  int sort_block = 2048;       ///< A larger one saves a merge, but takes its workgroup longer than that merge would.
  // Fewer rows than this, if they are longer than that, would leave the device idle at a workgroup a row.
  int64_t few_rows = 32;
  int64_t long_row = 1 << 16;

  Fusion fusion = Fusion::kAll;       ///< Unless the caller asks for another.
  bool unrolls_loops = true;          ///< False for software drivers, where unrolled shaders take seconds to compile.
  double flops_per_submission = 1e9;  ///< Work that stays well under the system's watchdog, until it has been timed.
  double submission_us = 1e5;         ///< What timed work fills a submission to. With 0, work is never timed.
  int poll_us = 2000;                 ///< At a wait's start, and around its expected end. Waking takes 30 to 300 us.
  int timeout_seconds = 60;           ///< How long one submission may take before a wait gives up.

  /// Enough to keep the whole device busy.
  [[nodiscard]] int64_t busy_threads() const { return int64_t{compute_units} * threads_per_unit; }

  bool operator==(const Tuning&) const = default;
};

/// A candidate's work, in terms that any device can price: workgroups that each loop over the steps of a tile.
struct Cost {
  Tier tier = Tier::kPortable;
  int64_t workgroups = 0;
  int64_t steps = 0;
  int threads = 1;
  int registers = 0;  ///< Of one thread, as an estimate.
  bool prefetches = false;
  // In one step of one workgroup. Packed operands count by the word.
  double multiply_adds = 0;
  double shared_elements = 0;
  double direct_elements = 0;

  double totals = 0;         ///< That one workgroup holds.
  double merged_totals = 0;  ///< That a second dispatch adds up.
};

/// The estimated microseconds.
double price(const Cost& cost, const Tuning& tuning);

}  // namespace ortvk::gpu
