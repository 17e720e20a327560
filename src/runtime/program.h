// One segment, compiled for the family of shapes on which its guards hold, with the plans that it has been bound to.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "ops/model/segment.h"
#include "runtime/memory/weights.h"
#include "runtime/run/replay.h"

namespace ortvk::runtime {

/// Only `plan_for` changes it, and needs a lock.
class Program {
 public:
  Program(const Context& context, const ops::Model& model, const ops::Entry& entry, ops::Environment& environment,
          Weights& weights);

  /// The run's symbols, if this program is right for it.
  std::optional<ir::Evaluator> admit(ops::Environment& environment) const;
  /// `ways` has one for each alias.
  std::shared_ptr<Replayer> plan_for(const Context& context, ir::Evaluator& sizes,
                                     std::span<const kernels::Aliasing> ways);

  /// Without its graph, which `graph` gives.
  [[nodiscard]] const ops::Segment& segment() const { return segment_; }
  [[nodiscard]] const ir::Graph& graph() const { return schedule_->graph(); }
  [[nodiscard]] const std::vector<passes::Alias>& aliases() const { return schedule_->aliases(); }

 private:
  using Key = std::vector<int64_t>;

  ops::Segment segment_;
  std::vector<ir::Expr> guards_;
  /// All guards hold on the first run's symbols, so a run tests only those of the symbols that differ.
  std::vector<int64_t> first_symbols_;
  std::vector<std::vector<size_t>> guards_of_symbol_;
  std::shared_ptr<const WeightBuffers> weights_;
  std::shared_ptr<Schedule> schedule_;
  std::list<std::pair<Key, std::shared_ptr<Replayer>>> recent_;  ///< The latest first.
  std::map<Key, decltype(recent_)::iterator> plans_;
};

}  // namespace ortvk::runtime
