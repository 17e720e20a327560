// Tensors in host memory that are both an input and its alias. Only the rows that are read travel to the device, and
// only those that are written come back.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "gpu/device.h"
#include "ir/evaluator.h"
#include "ir/graph.h"
#include "passes/aliasing.h"
#include "runtime/memory/session_memory.h"

namespace ortvk::runtime {

/// The device's copy of one tensor, which is [lines, places] rows.
struct Mirror {
  std::byte* host = nullptr;
  std::shared_ptr<gpu::Buffer> buffer;
  int64_t lines = 0;
  int64_t valid = 0;  ///< In each line, so many rows equal the host's.
  /// The last row of each run that was last written, by which to tell that nobody else has written the tensor since.
  std::vector<int64_t> witness_offsets;
  std::vector<std::byte> witnesses;

  [[nodiscard]] bool matches_host() const;
};

/// The mirrors that no run is using. Thread-safe.
class Mirrors {
 public:
  /// With `trusting`, the caller promises not to write to such tensors, so a mirror stays valid between runs.
  explicit Mirrors(bool trusting) : trusting_(trusting) {}

  Mirror take(SessionMemory& memory, size_t output, std::byte* host, int64_t lines, int64_t bytes);
  void give_back(size_t output, Mirror mirror);

 private:
  bool trusting_;
  std::mutex mutex_;
  std::map<size_t, std::vector<Mirror>> idle_;  ///< By output, the latest last.
};

/// One run's write to one tensor. If the run fails, the mirror goes with it.
class MirroredWrite {
 public:
  /// Queues the upload of the rows that the run may read and the mirror lacks.
  MirroredWrite(SessionMemory& memory, Mirrors& mirrors, const passes::Alias& alias, void* host, const ir::Node& node,
                ir::Evaluator& sizes);

  [[nodiscard]] gpu::Slice mirror() const { return whole(mirror_.buffer); }
  [[nodiscard]] const gpu::Slice& journal() const { return journal_; }

  /// Copies the new rows into the caller's tensor. The run must have finished.
  void finish();

 private:
  [[nodiscard]] int64_t offset_of(int64_t line, int64_t place) const { return (line * places_ + place) * row_bytes_; }

  Mirrors& mirrors_;
  const passes::Alias& alias_;
  int64_t places_ = 0;
  int64_t runs_ = 0;  ///< Of new rows, as in the journal.
  int64_t run_length_ = 0;
  int64_t row_bytes_ = 0;
  int64_t rows_offset_ = 0;
  Mirror mirror_;
  gpu::Slice journal_;
};

}  // namespace ortvk::runtime
