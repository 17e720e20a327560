// What the caller asked of one session.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "gpu/adapter/tuning.h"
#include "gpu/faults.h"

namespace ortvk::runtime {

/// Switches for tests and fault finding. Not a stable interface.
struct DebugOptions {
  bool barrier_everywhere = false;  ///< A barrier before every dispatch.
  bool check_barriers = false;      ///< Every plan goes through the barrier checker.
  std::optional<int> drop_barrier;  ///< Leaves out a plan's n-th barrier, to show that the checker notices.
  bool poison = false;              ///< Scratch memory is filled with NaN bits before each run.
  bool canaries = false;            ///< The bytes around each tensor that a run writes are checked after it.
  std::optional<int> shorten;  ///< Takes a run's n-th watched tensor to end a byte early, to show that canaries notice.
  bool keep_blocks = false;    ///< The device keeps its spare blocks when sessions are loaded and closed.
  bool unchecked = false;      ///< Matrices and dot products are used without a check.
  bool exact_activations = false;   ///< Whatever `accuracy_level` allows.
  bool print_graph = false;         ///< Each program's primitives go to stderr.
  std::string candidate;            ///< The name, or its first parts, of what to run wherever it can.
  bool list_candidates = false;     ///< The report has each dispatch's `Details`.
  std::optional<gpu::Fault> fault;  ///< The session opens the device anew, with this fault.
};

struct Options {
  std::vector<std::string> masks;            ///< What `disable_metacommands` and `debug` take from the device's traits.
  std::optional<gpu::Fusion> fusion;         ///< In place of the device's own.
  bool half_precision = false;               ///< `precision=fp16`.
  bool tf32_precision = false;               ///< `precision=tf32`.
  bool half_sums = false;                    ///< `accumulate=fp16`.
  bool keep_scratch = true;                  ///< False releases scratch memory after each run.
  bool keep_mirrors = false;                 ///< `mirror_caches`: a host tensor that is an alias changes only in runs.
  std::vector<std::string> mirrored_inputs;  ///< `mirror_inputs`: the starts of their names.
  bool spin = false;                         ///< Poll for the whole of every wait, not only for short ones.
  int keep_awake_ms = 0;                     ///< After each run.
  std::filesystem::path cache_dir;           ///< Empty turns the cache off.
  std::optional<int64_t> memory_limit;       ///< Bytes of device memory.
  std::filesystem::path report_path;         ///< Empty for no report and no profiling.
  DebugOptions debug;
};

}  // namespace ortvk::runtime
