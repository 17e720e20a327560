// A primitive's way to dispatches.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "gpu/adapter/capabilities.h"
#include "gpu/adapter/tuning.h"
#include "gpu/shaders/pipeline.h"
#include "ir/evaluator.h"
#include "ir/graph.h"

namespace ortvk::kernels {

/// Memory that a kernel's dispatches share with each other alone.
inline constexpr ir::ValueId kWorkspace = -1;
/// The run's status word. A failed requirement sets it to its message's number plus one.
inline constexpr ir::ValueId kStatus = -2;

/// An address with this bit set is that of a table entry, which holds the real address.
inline constexpr uint64_t kIndirect = 1;

struct BufferUse {
  ir::ValueId value = 0;
  bool written = false;
};

/// One dispatch, for any values of the symbols.
struct Dispatch {
  std::string stage;                      ///< Tells it from its candidate's other dispatches.
  std::string label;                      ///< The candidate's name and the stage, once it is scheduled.
  std::string text;                       ///< GLSL with placeholders, which literals.h completes.
  std::vector<ir::Expr> literals;         ///< The constant of each placeholder.
  std::map<size_t, std::string> unbaked;  ///< GLSL for those that have become parameters.
  int subgroup_size = 0;                  ///< As in `gpu::ShaderSource`.
  ir::Size groups;
  ir::Size flops;
  ir::Size repeats = 1;  ///< It runs this many times, one after another. The shader sees which as `PASS`.
  // The shader's parameters, in order. If they exceed the push constants, those hold only the parameters' address.
  std::vector<BufferUse> buffers;
  std::vector<ir::Expr> wide;    ///< 64 bits each.
  std::vector<ir::Expr> narrow;  ///< 32 bits each. An int64 among them is an index, and must fit.

  /// The parameters that follow the buffers' addresses.
  [[nodiscard]] std::vector<uint32_t> scalars(ir::Evaluator& sizes, int64_t pass) const;
};

/// What a candidate builds.
struct Variant {
  std::vector<Dispatch> dispatches;
  ir::Size workspace_bytes;
};

/// One way to compute a node, which the device allows.
struct Candidate {
  std::string name;  ///< The family, its tier and its settings, as in gemm.staged/64x64x64/split.
  std::function<Variant()> build;
  std::function<bool(ir::Evaluator&)> takes;  ///< Whether it is right for some sizes. Empty if it is for all.
};

struct Bid {
  const Candidate* candidate = nullptr;
  gpu::Cost cost;  ///< Needed only beside other bids.
};

/// A family's candidates for one node. Each may need pipelines of its own, so there are few. Holds on to its target.
class Kernel {
 public:
  Kernel() = default;
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  virtual ~Kernel() = default;

  [[nodiscard]] const std::list<Candidate>& candidates() const { return candidates_; }
  /// Those worth running at these sizes, by default the first. With none, the node's next kernel is asked.
  /// Of bids that cost the same, the first that does not spill wins.
  [[nodiscard]] virtual std::vector<Bid> bids(ir::Evaluator& /*sizes*/) const { return {{&candidates_.front()}}; }
  /// Its families and tiers that rest on matrices or dot products, and are checked on a device before they are used.
  [[nodiscard]] const std::vector<std::string>& needs() const { return needs_; }
  /// Those that other sizes are likely to need. Once sizes are seen to vary, they are built together.
  [[nodiscard]] const std::vector<const Candidate*>& expected() const { return expected_; }
  /// Whether the node's next kernel is better than any of this one's that spills.
  [[nodiscard]] virtual bool yields_to_next() const { return false; }

 protected:
  void need(std::string family) { needs_.push_back(std::move(family)); }
  void expect(const Candidate* candidate) { expected_.push_back(candidate); }
  const Candidate* list(Candidate candidate) { return &candidates_.emplace_back(std::move(candidate)); }
  [[nodiscard]] std::vector<Bid> only(std::string_view name) const;
  /// The named candidate, and in case it spills, all that are listed after it.
  [[nodiscard]] std::vector<Bid> all_from(std::string_view name) const;

 private:
  std::list<Candidate> candidates_;
  std::vector<std::string> needs_;
  std::vector<const Candidate*> expected_;
};

/// The node that a kernel computes, and the device that it is for.
struct Target {
  const ir::Graph& graph;
  ir::ValueId value;
  const gpu::Capabilities& capabilities;
  const gpu::Tuning& tuning;
  /// For a reduction whose number of terms may change between replays of one plan. Its parameters lie in the table.
  bool late = false;

  [[nodiscard]] const ir::Node& node() const { return graph[value]; }
};

/// Leaves out the tiles whose `registers` are more than a thread should have, but never the leanest.
template <class Tile>
void drop_greedy(std::vector<Tile>& tiles, const gpu::Tuning& tuning) {
  if (tiles.empty() || tuning.lists_every_tile || tuning.registers >= gpu::kMostRegisters) return;
  const int64_t most = std::max<int64_t>(tuning.registers, std::ranges::min(tiles, {}, &Tile::registers).registers);
  std::erase_if(tiles, [&](const Tile& tile) { return tile.registers > most; });
}

/// The most features, of a query or of a value, that an attention may have.
int64_t widest_attention(const gpu::Capabilities& capabilities, const gpu::Tuning& tuning);

}  // namespace ortvk::kernels
