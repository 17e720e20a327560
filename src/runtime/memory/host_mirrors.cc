#include "runtime/memory/host_mirrors.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "ir/error.h"
#include "kernels/append/append.h"

namespace ortvk::runtime {
namespace {

/// Nothing says when a caller frees a tensor, so only the latest few of each output keep their mirrors.
constexpr size_t kMostMirrors = 4;

}  // namespace

bool Mirror::matches_host() const {
  for (size_t i = 0; i < witness_offsets.size(); ++i) {
    const size_t bytes = witnesses.size() / witness_offsets.size();
    if (std::memcmp(&witnesses[i * bytes], host + witness_offsets[i], bytes) != 0) return false;
  }
  return true;
}

Mirror Mirrors::take(SessionMemory& memory, size_t output, std::byte* host, int64_t lines, int64_t bytes) {
  Mirror mirror;
  {
    const std::scoped_lock lock(mutex_);
    std::vector<Mirror>& idle = idle_[output];
    auto found = std::ranges::find(idle, host, &Mirror::host);
    if (found == idle.end() && idle.size() >= (trusting_ ? kMostMirrors : 1)) found = idle.begin();
    if (found != idle.end()) {
      mirror = std::move(*found);
      idle.erase(found);
    }
  }
  const bool fits = mirror.buffer && mirror.buffer->size() == bytes;
  if (trusting_ && fits && mirror.host == host && mirror.lines == lines && mirror.matches_host()) return mirror;
  if (fits) return {host, mirror.buffer, lines};
  mirror = {};
  try {
    return {host, memory.allocate(bytes), lines};
  } catch (const gpu::OutOfMemory&) {
    const std::scoped_lock lock(mutex_);
    idle_.clear();
  }
  return {host, memory.allocate(bytes), lines};
}

void Mirrors::give_back(size_t output, Mirror mirror) {
  const std::scoped_lock lock(mutex_);
  idle_[output].push_back(std::move(mirror));
}

MirroredWrite::MirroredWrite(SessionMemory& memory, Mirrors& mirrors, const passes::Alias& alias, void* host,
                             const ir::Node& node, ir::Evaluator& sizes)
    : mirrors_(mirrors), alias_(alias) {
  int64_t lines = 1;
  row_bytes_ = byte_size(node.type, 1);
  for (size_t axis = 0; axis < node.shape.size(); ++axis) {
    if (axis != alias.axis) (axis < alias.axis ? lines : row_bytes_) *= sizes.evaluate(node.shape[axis]);
  }
  places_ = sizes.evaluate(node.shape[alias.axis]);
  runs_ = alias.scattered ? sizes.evaluate(alias.count) : lines;
  run_length_ = alias.scattered ? 1 : sizes.evaluate(alias.count);
  rows_offset_ = kernels::journal_rows_offset(runs_).offset();
  gpu::Device& device = *memory.device();
  mirror_ = mirrors.take(memory, alias.output, static_cast<std::byte*>(host), lines, offset_of(lines, 0));
  journal_ = whole(device.allocate(rows_offset_ + runs_ * run_length_ * row_bytes_, gpu::Placement::kDownload));

  const int64_t needed = sizes.evaluate(alias.read);
  for (int64_t line = 0; line < lines && mirror_.valid < needed; ++line) {
    const int64_t offset = offset_of(line, mirror_.valid);
    device.queue().upload({mirror_.buffer, offset, (needed - mirror_.valid) * row_bytes_}, mirror_.host + offset);
  }
  mirror_.valid = std::max(mirror_.valid, needed);
}

void MirroredWrite::finish() {
  const std::byte* journal = journal_.buffer->mapped();
  const int64_t bytes = run_length_ * row_bytes_;
  int64_t valid = places_;
  mirror_.witness_offsets.clear();
  mirror_.witnesses.clear();
  for (int64_t run = 0; run < runs_ && bytes > 0; ++run) {
    int32_t first = 0;
    std::memcpy(&first, journal + run * int64_t{sizeof(first)}, sizeof(first));
    if (first < 0) continue;
    if (first > mirror_.valid) fail(alias_.overrun);
    std::byte* rows = mirror_.host + offset_of(alias_.scattered ? 0 : run, first);
    std::memcpy(rows, journal + rows_offset_ + run * bytes, static_cast<size_t>(bytes));
    valid = std::min(valid, first + run_length_);
    mirror_.witness_offsets.push_back(rows + bytes - row_bytes_ - mirror_.host);
    mirror_.witnesses.insert(mirror_.witnesses.end(), rows + bytes - row_bytes_, rows + bytes);
  }
  // Without a witness there would be no telling this tensor from the next at its address.
  mirror_.valid = mirror_.witnesses.empty() ? 0 : std::max(mirror_.valid, valid);
  mirrors_.give_back(alias_.output, std::move(mirror_));
}

}  // namespace ortvk::runtime
