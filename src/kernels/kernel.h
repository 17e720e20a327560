// A primitive's way to dispatches.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "gpu/pipeline.h"
#include "gpu/traits.h"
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
  std::string label;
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

/// One way to compute a node.
struct Variant {
  std::vector<Dispatch> dispatches;
  ir::Size workspace_bytes;
};

/// Holds on to its graph and traits.
class Kernel {
 public:
  Kernel() = default;
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  virtual ~Kernel() = default;

  /// Which variant suits these sizes. It is cheap, and has few answers, since each may need new pipelines.
  [[nodiscard]] virtual int choose(ir::Evaluator& /*sizes*/) const { return 0; }
  [[nodiscard]] virtual Variant build(int choice) const = 0;
};

/// The node that a kernel computes, and the device that it is for.
struct Target {
  const ir::Graph& graph;
  ir::ValueId value;
  const gpu::Traits& traits;
  /// For a reduction whose number of terms may change between replays of one plan. Its parameters lie in the table.
  bool elastic = false;

  [[nodiscard]] const ir::Node& node() const { return graph[value]; }
};

std::unique_ptr<Kernel> make_kernel(const Target& target);

/// The most features, of a query or of a value, that an attention may have.
int64_t widest_attention(const gpu::Traits& traits);

}  // namespace ortvk::kernels
