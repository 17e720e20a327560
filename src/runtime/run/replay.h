// Runs a plan: records it once, and after that only writes the boundary's addresses into a table and submits.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "runtime/context.h"
#include "runtime/planning/plan.h"

namespace ortvk::runtime {

/// Thread-safe.
class Replayer : public std::enable_shared_from_this<Replayer> {
 public:
  /// Keeps the schedule and the weights alive, for as long as a run is in flight.
  Replayer(Plan plan, std::shared_ptr<const Schedule> schedule, std::shared_ptr<const WeightBuffers> weights)
      : plan_(std::move(plan)), schedule_(std::move(schedule)), weights_(std::move(weights)) {}

  [[nodiscard]] const Plan& plan() const { return plan_; }

  using ProfileSink = std::function<void(DispatchLog::Clock::time_point queued, const std::vector<DispatchRecord>&)>;

  /// Queues one run over the inputs followed by the outputs. A failed requirement is raised by the thread's next wait,
  /// where `profile`, if there is one, is called too.
  void replay(const Context& context, std::span<const gpu::Slice> boundary, ir::Evaluator& sizes,
              const ProfileSink& profile);

 private:
  /// A recording, with the table and the scratch memory whose addresses it holds.
  struct Instance {
    std::shared_ptr<gpu::Buffer> table;
    std::shared_ptr<gpu::Recording> recording;
    uint64_t scratch_id = 0;
    double flops_per_submission = 0;
    std::vector<std::pair<const Step*, size_t>> late;  ///< With the table's word at which each one's scalars start.
    std::vector<size_t> step_of_command;               ///< Only with timestamps.
    int64_t last_run = 0;
  };
  struct Flight;

  void record(const Context& context, Instance& instance, const Scratch& scratch, bool timestamps) const;
  void write_late(const Instance& instance, ir::Evaluator& sizes) const;
  [[nodiscard]] std::vector<DispatchRecord> describe(const Instance& instance) const;

  Plan plan_;
  std::shared_ptr<const Schedule> schedule_;
  std::shared_ptr<const WeightBuffers> weights_;
  std::mutex mutex_;
  std::vector<Instance> idle_;
  int64_t runs_ = 0;
};

/// Runs a graph that has no inputs and no symbols, and waits for its outputs.
std::vector<std::shared_ptr<gpu::Buffer>> compute_once(const Context& context,
                                                       const std::shared_ptr<Schedule>& schedule,
                                                       WeightBuffers weights);

}  // namespace ortvk::runtime
