// The settings of one session, after the provider has parsed them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "gpu/faults.h"
#include "gpu/traits.h"

namespace ortvk::runtime {

/// Switches for tests and fault finding. Not a stable interface.
struct DebugOptions {
  bool barrier_everywhere = false;  ///< A barrier before every dispatch.
  bool check_barriers = false;      ///< Every plan goes through the barrier checker.
  std::optional<int> drop_barrier;  ///< Leaves out a plan's n-th barrier, to show that the checker notices.
  bool poison = false;              ///< Scratch memory is filled with NaN bits before each run.
  bool guards = false;              ///< The bytes around each tensor that a run writes are checked after it.
  std::optional<int> shorten;  ///< Takes a run's n-th guarded tensor to end a byte early, to show that guards notice.
  bool keep_blocks = false;    ///< The device keeps its spare blocks when sessions are loaded and closed.
  bool print_graph = false;    ///< Each program's primitives go to stderr.
  std::optional<gpu::Fault> fault;  ///< The session opens the device anew, with this fault.
};

struct Options {
  gpu::Traits traits;  ///< The device's own, less what `disable_metacommands` and `debug` mask, with `fusion` applied.
  bool half_precision = false;  ///< `precision=fp16`.
  bool keep_scratch = true;     ///< False releases scratch memory after each run.
  bool mirror_caches = false;   ///< The caller never writes to a cache in host memory, so the device may keep a copy.
  bool spin = false;            ///< Poll for the whole of every wait, not only for short ones.
  std::filesystem::path cache_dir;      ///< Empty turns the cache off.
  std::optional<int64_t> memory_limit;  ///< Bytes of device memory.
  std::filesystem::path report_path;    ///< Empty for no report and no profiling.
  DebugOptions debug;
};

}  // namespace ortvk::runtime
