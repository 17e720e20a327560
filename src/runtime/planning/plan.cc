#include "runtime/planning/plan.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "ir/error.h"
#include "runtime/planning/placement.h"
#include "runtime/run/canaries.h"

namespace ortvk::runtime {
namespace {

/// How many waves ahead of its place in the order a dispatch may run. Further would keep its output alive for long.
constexpr int kFurthestAhead = 2;

/// Groups the dispatches into waves, within which none needs another. A barrier starts each wave, and scratch memory
/// changes hands only from one wave to the next, so reusing it never costs a barrier.
class Planner {
 public:
  Planner(const Schedule& schedule, size_t input_count, const WeightBuffers& weights, ir::Evaluator& sizes,
          std::span<const kernels::Aliasing> ways)
      : schedule_(schedule),
        graph_(schedule.graph()),
        late_(schedule.key().late),
        sizes_(sizes),
        tensors_(graph_.size()) {
    plan_.reads_input.resize(input_count);
    tensors_.reserve(graph_.size() + schedule.order().size());
    pending_.reserve(schedule.order().size());
    for (const ir::ValueId value : schedule.order()) {
      const ir::Node& node = graph_[value];
      Region& region = tensor(value).region;
      region = {.kind = Region::Kind::kScratch, .bytes = byte_size(node.type, count_elements(graph_, value, sizes))};
      if (const auto* input = std::get_if<ir::Input>(&node.op)) {
        region.kind = Region::Kind::kBoundary;
        region.index = input->index;
        plan_.reads_input[input->index] = true;
      } else if (node.is<ir::Constant>()) {
        region.kind = Region::Kind::kWeight;
        region.offset = static_cast<int64_t>(weights.at(value)->address());
      }
    }
    for (const auto& output : graph_.outputs) {
      Region& region = tensor(output.value).region;
      region.kind = Region::Kind::kBoundary;
      region.index = input_count + plan_.output_count++;
    }
    for (size_t i = 0; i < ways.size(); ++i) {
      if (ways[i] != kernels::Aliasing::kApart) aliases_[schedule.aliases()[i].value] = &schedule.aliases()[i];
    }
  }

  void add(const Launch& launch) {
    const kernels::Variant& variant = launch.ready->variant;
    const size_t workspace = tensors_.size();
    tensors_.push_back({{.kind = Region::Kind::kScratch, .bytes = sizes_.evaluate(variant.workspace_bytes)}});
    if (aliases_.contains(launch.value)) tensors_.back().region = tensor(launch.value).region;
    for (size_t i = 0; i < variant.dispatches.size(); ++i) {
      const kernels::Dispatch& dispatch = variant.dispatches[i];
      for (int64_t pass = 0; pass < sizes_.evaluate(dispatch.repeats); ++pass) {
        const auto flops = static_cast<double>(sizes_.evaluate(dispatch.flops));
        add({.value = launch.value,
             .dispatch = &dispatch,
             .pipeline = launch.ready->pipelines[i],
             .groups = sizes_.evaluate(dispatch.groups),
             .scalars = dispatch.scalars(sizes_, pass),
             .late = late_.contains(launch.value),
             .flops = flops,
             .details = launch.details},
            workspace);
      }
    }
  }

  Plan finish(const Options& options, int64_t largest_block) {
    place_scratch(options, largest_block);
    // A step is large, so only pointers move.
    std::vector<Pending*> in_order(pending_.size());
    std::ranges::transform(pending_, in_order.begin(), [](Pending& pending) { return &pending; });
    std::stable_sort(in_order.begin(), in_order.end(),
                     [](const Pending* a, const Pending* b) { return a->wave < b->wave; });
    int wave = 0;
    plan_.steps.reserve(pending_.size());
    for (Pending* next : in_order) {
      Pending& pending = *next;
      Step& step = plan_.steps.emplace_back(std::move(pending.step));
      step.barrier = std::exchange(wave, pending.wave) != pending.wave;
      const double touched = visits(step.value);
      step.regions.reserve(pending.tensors.size());
      for (size_t i = 0; i < pending.tensors.size(); ++i) {
        const kernels::BufferUse& use = step.dispatch->buffers[i];
        plan_.can_fail |= use.value == kernels::kStatus;
        Region& region = step.regions.emplace_back(use.value == kernels::kStatus ? Region{Region::Kind::kStatus}
                                                                                 : tensors_[pending.tensors[i]].region);
        region.written = use.written;
        const auto bytes = static_cast<double>(region.bytes);
        if (use.value < 0 && region.kind == Region::Kind::kBoundary) continue;
        step.bytes += use.value < 0 ? bytes : std::min(bytes, touched * bits(graph_[use.value].type) / 8);
      }
    }
    return std::move(plan_);
  }

 private:
  struct Tensor {
    Region region;
    int first_use = -1;
    int last_use = -1;
    int last_write = -1;
  };
  struct Pending {
    Step step;
    std::vector<size_t> tensors;
    int wave = 0;
  };

  Tensor& tensor(ir::ValueId value) { return tensors_[static_cast<size_t>(value)]; }

  /// An output that is written in place is the same tensor as its input, so it waits for that one's readers.
  [[nodiscard]] size_t home_of(ir::ValueId value) const {
    const auto alias = aliases_.find(value);
    return static_cast<size_t>(alias == aliases_.end() ? value : alias->second->base);
  }

  void add(Step step, size_t workspace) {
    Pending pending{std::move(step), {}, std::max(last_wave_ - kFurthestAhead, 0)};
    pending.tensors.reserve(pending.step.dispatch->buffers.size());
    for (const kernels::BufferUse& use : pending.step.dispatch->buffers) {
      pending.tensors.push_back(use.value == kernels::kWorkspace ? workspace : home_of(std::max(use.value, 0)));
      if (use.value == kernels::kStatus) continue;
      const Tensor& used = tensors_[pending.tensors.back()];
      pending.wave = std::max(pending.wave, (use.written ? used.last_use : used.last_write) + 1);
    }
    note_uses(pending);
    last_wave_ = std::max(last_wave_, pending.wave);
    pending_.push_back(std::move(pending));
  }

  /// The most elements that a node can read of one tensor: a gather reads far fewer than its table has.
  double visits(ir::ValueId value) {
    const ir::Shape& domain = schedule_.domain(value);
    const auto alias = aliases_.find(value);
    double count = 1;
    for (size_t axis = 0; axis < domain.size(); ++axis) {
      const bool is_written_range = alias != aliases_.end() && alias->second->axis == axis;
      count *= static_cast<double>(sizes_.evaluate(is_written_range ? alias->second->count : domain[axis]));
    }
    return count;
  }

  void note_uses(const Pending& pending) {
    for (size_t i = 0; i < pending.tensors.size(); ++i) {
      const kernels::BufferUse& use = pending.step.dispatch->buffers[i];
      if (use.value == kernels::kStatus) continue;
      Tensor& used = tensors_[pending.tensors[i]];
      used.first_use = used.first_use < 0 ? pending.wave : std::min(used.first_use, pending.wave);
      used.last_use = std::max(used.last_use, pending.wave);
      if (use.written) used.last_write = pending.wave;
    }
  }

  void place_scratch(const Options& options, int64_t limit) {
    std::vector<Region*> regions;
    std::vector<Lifetime> lifetimes;
    for (Tensor& used : tensors_) {
      if (used.region.kind != Region::Kind::kScratch || used.first_use < 0 || used.region.bytes == 0) continue;
      regions.push_back(&used.region);
      lifetimes.push_back({used.region.bytes, used.first_use, used.last_use});
    }
    Placement placement =
        options.debug.canaries ? place_with_margins(lifetimes, limit, Canaries::kBytes) : place(lifetimes, limit);
    for (size_t i = 0; i < regions.size(); ++i) {
      regions[i]->index = placement.places[i].block;
      regions[i]->offset = placement.places[i].offset;
    }
    plan_.scratch_bytes = std::move(placement.block_bytes);
    plan_.live_bytes = live_peak(lifetimes);
  }

  const Schedule& schedule_;
  const ir::Graph& graph_;
  const std::set<ir::ValueId>& late_;
  ir::Evaluator& sizes_;
  std::map<ir::ValueId, const passes::Alias*> aliases_;  ///< Those that are not apart.
  Plan plan_;
  std::vector<Tensor> tensors_;  ///< The graph's values, then the workspaces.
  std::vector<Pending> pending_;
  int last_wave_ = 0;
};

/// Gives the steps that are too long for one submission a pipeline which can run part of their grid.
void slice_long_steps(const Context& context, Plan& plan, Schedule& schedule) {
  const gpu::Device& device = *context.device;
  std::set<const kernels::Dispatch*> dispatches;
  for (Step& step : plan.steps) {
    step.sliced = step.cost() > device.flops_per_submission() && step.groups > device.traits().tuning.compute_units;
    if (step.sliced) dispatches.insert(step.dispatch);
  }
  if (dispatches.empty()) return;
  schedule.build_sliced(context, dispatches);
  for (Step& step : plan.steps) {
    if (step.sliced) step.pipeline = schedule.sliced(*step.dispatch);
  }
}

}  // namespace

Plan make_plan(const Context& context, Schedule& schedule, size_t input_count, const WeightBuffers& weights,
               ir::Evaluator& sizes, std::span<const kernels::Aliasing> ways) {
  const Options& options = context.options;
  Planner planner(schedule, input_count, weights, sizes, ways);
  for (const Launch& launch : schedule.launches(context, sizes, ways)) planner.add(launch);
  Plan plan = planner.finish(options, schedule.capabilities().max_allocation);
  slice_long_steps(context, plan, schedule);

  int barriers = 0;
  for (Step& step : plan.steps) {
    if (step.details) {
      step.details->value = step.value;
      step.details->pipeline = handle_of(*step.pipeline);
      step.details->spills = spills_of(*step.pipeline);
    }
    step.barrier |= options.debug.barrier_everywhere;
    if (step.barrier && barriers++ == options.debug.drop_barrier) step.barrier = false;
  }
  if (options.debug.check_barriers) check_barriers(plan.steps);
  return plan;
}

}  // namespace ortvk::runtime
