// A graph's kernels, and those of their candidates that have been built.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <vector>

#include "gpu/device.h"
#include "ir/graph.h"
#include "kernels/append/append.h"
#include "kernels/selector.h"
#include "passes/aliasing.h"
#include "runtime/context.h"

namespace ortvk::runtime {

/// A symbol binds no plan if only nodes that may be late need it. Each replay writes their parameters anew.
struct PlanKey {
  PlanKey(const ir::Graph& graph, std::span<const ir::ValueId> order, size_t symbol_count);

  std::vector<bool> binds;  ///< For each symbol.
  std::set<ir::ValueId> late;
};

/// A variant with a pipeline for each of its dispatches.
struct ReadyVariant {
  kernels::Variant variant;
  std::vector<std::shared_ptr<const gpu::Pipeline>> pipelines;
  int64_t spills = 0;  ///< Of the worst.
};

/// A node that has work to do for some sizes.
struct Launch {
  ir::ValueId value = 0;
  const ReadyVariant* ready = nullptr;
  std::optional<Details> details;
};

/// Not thread-safe.
class Schedule {
 public:
  Schedule(ir::Graph graph, const Context& context, size_t symbol_count = 0);
  Schedule(const Schedule&) = delete;
  Schedule& operator=(const Schedule&) = delete;
  ~Schedule() = default;

  [[nodiscard]] const ir::Graph& graph() const { return graph_; }
  [[nodiscard]] const std::vector<ir::ValueId>& order() const { return order_; }
  /// Of a computed node.
  [[nodiscard]] const ir::Shape& domain(ir::ValueId value) const { return domains_[static_cast<size_t>(value)]; }
  [[nodiscard]] const std::vector<passes::Alias>& aliases() const { return aliases_; }
  [[nodiscard]] const gpu::Capabilities& capabilities() const { return traits_.capabilities; }
  [[nodiscard]] const PlanKey& key() const { return key_; }

  /// Selects a candidate for each node that is not empty, and builds the missing pipelines, all at once.
  /// One that turns out to spill or to be wrong is passed over for the next. If any is missing after the first
  /// time, the sizes vary, and the kernels' expected candidates are built too.
  /// `ways` has one for each alias, or none if all lie apart.
  std::vector<Launch> launches(const Context& context, ir::Evaluator& sizes, std::span<const kernels::Aliasing> ways);

  /// Builds the missing pipelines that run these dispatches, of earlier launches, a slice at a time.
  void build_sliced(const Context& context, const std::set<const kernels::Dispatch*>& dispatches);
  [[nodiscard]] const std::shared_ptr<const gpu::Pipeline>& sliced(const kernels::Dispatch& dispatch) const {
    return sliced_.at(&dispatch);
  }

 private:
  struct Entry {
    ir::ValueId value = 0;
    std::unique_ptr<kernels::Selector> selector;
    std::map<const kernels::Candidate*, ReadyVariant> variants;
  };

  [[nodiscard]] static kernels::Selection select(const Context& context, Entry& entry, ir::Evaluator& sizes,
                                                 std::string_view forced);

  ir::Graph graph_;
  gpu::Traits traits_;
  std::vector<ir::ValueId> order_;
  std::vector<passes::Alias> aliases_;
  PlanKey key_;
  std::vector<ir::Shape> domains_;
  std::vector<Entry> entries_;
  bool has_launched_ = false;
  std::map<const kernels::Dispatch*, std::shared_ptr<const gpu::Pipeline>> sliced_;
};

/// The number of a node's elements. Fails, naming the node, if shaders could not index them.
int64_t count_elements(const ir::Graph& graph, ir::ValueId value, ir::Evaluator& sizes);
/// The same for its bytes, which must also fit in one buffer.
int64_t count_bytes(const ir::Graph& graph, ir::ValueId value, ir::Evaluator& sizes,
                    const gpu::Capabilities& capabilities);

}  // namespace ortvk::runtime
