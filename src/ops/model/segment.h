// Lowers a model to primitives, as far as can be done without waiting for the device.
//
// Most models are one segment. Where a shape depends on what the device computes, the segment ends, and the next one
// takes the values that are still needed as its inputs, whose elements the host can read. A segment also ends between
// two turns of a loop that is not unrolled further.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "ir/graph.h"
#include "ops/model/model.h"

namespace ortvk::ops {

/// The slot in which the runtime supplies `Call::run_number`.
inline constexpr Slot kRunNumber = -2;

/// The tensors of the run for which a segment is lowered.
class Environment {
 public:
  Environment() = default;
  Environment(const Environment&) = delete;
  Environment& operator=(const Environment&) = delete;
  virtual ~Environment() = default;

  virtual ir::DType type_of(Slot slot) = 0;
  virtual std::span<const int64_t> shape_of(Slot slot) = 0;
  virtual ir::Scalar element(Slot slot, int64_t position) = 0;
  virtual ir::Scalar weight_element(const ir::Hash& key, ir::DType type, int64_t position) = 0;
};

/// Where a segment starts, and what is known there of the tensors that are live.
struct Entry {
  size_t step = 0;
  /// A fixed extent is baked in, and extents of one name share a symbol. Both are checked, not trusted.
  std::map<Slot, std::vector<Dimension>> shapes;

  /// Equal for entries whose segments are interchangeable.
  [[nodiscard]] ir::Hash key() const;
};

Entry first_entry(const Model& model);

/// What a run must read to give a symbol its value.
struct SymbolSource {
  enum class Kind : uint8_t { kExtent, kElement };

  Kind kind = Kind::kExtent;
  Slot slot = 0;
  ir::Size index;  ///< The axis, or the position, which may depend on earlier symbols.
};

struct Segment {
  struct Input {
    Slot slot = 0;
    size_t rank = 0;
  };

  ir::Graph graph;
  std::vector<Input> inputs;  ///< By `ir::Input::index`.
  std::vector<SymbolSource> symbols;
  /// Where the next segment starts, and the slot of each of the graph's outputs. Without one, they are the model's.
  std::optional<Entry> next;
  std::vector<Slot> outputs;
  // What else the next segment gets.
  std::set<Slot> piled;               ///< The outputs that are further rows for their slots, and do not replace them.
  std::map<Slot, Slot> renamed;       ///< By its new slot, a tensor that this segment was given.
  std::map<Slot, ir::Size> counters;  ///< int64 scalars in host memory.
};

/// Needs a live `ir::Trace`, which gets the symbols and the guards.
Segment lower_segment(const Model& model, const Entry& entry, Environment& environment);

}  // namespace ortvk::ops
