// The ways in which an append can reach its result, which the runtime chooses by where the caller's tensors lie.
#pragma once

#include <cstdint>
#include <string_view>

#include "ir/size.h"

namespace ortvk::kernels {

enum class Aliasing : uint8_t {
  kApart,      ///< The whole result is written.
  kInPlace,    ///< The result is the tensor that it keeps, so only the new places are written.
  kJournaled,  ///< The same, and the workspace gets a journal, from which the host can repeat the append.
};

/// A tensor is taken as [lines, places, elements], where the places are those of the append's axis. The new places come
/// in runs: one for each line, or if they are scattered one for each place. A journal holds an int32 for each run,
/// which is its first place, and from this many bytes on the new [lines, count, elements].
inline ir::Size journal_rows_offset(const ir::Size& runs) { return round_up(runs * 4, 16); }

std::string_view candidate_name(Aliasing way);

}  // namespace ortvk::kernels
