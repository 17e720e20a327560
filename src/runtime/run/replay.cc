#include "runtime/run/replay.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>

#include "ir/error.h"
#include "runtime/run/canaries.h"
#include "runtime/run/run_scope.h"

namespace ortvk::runtime {
namespace {

// A table is 64-bit words: the status, an address for each boundary tensor, and the parameters that spilled.
constexpr size_t kFirstAddress = 1;
constexpr size_t kWord = sizeof(uint64_t);
constexpr int64_t kMostIdleRuns = 64;
constexpr uint32_t kPoison = 0xFFFFFFFFU;

size_t parameter_words(const Step& step) { return step.regions.size() + (step.scalars.size() + 1) / 2; }
bool spills(const Step& step) {
  return step.late || step.sliced || parameter_words(step) * kWord > gpu::kPushConstantBytes;
}

/// Appends one command, or for a sliced step as many as fit in one submission each, yet still fill the device.
void add_commands(std::vector<gpu::Command>& commands, const Step& step, std::vector<uint32_t> words,
                  const gpu::Traits& traits, double flops_per_submission) {
  const auto narrow = [](int64_t count) { return static_cast<uint32_t>(count); };
  if (!step.sliced) {
    const int64_t rows =
        std::max<int64_t>((step.groups + traits.capabilities.max_groups - 1) / traits.capabilities.max_groups, 1);
    const std::array<uint32_t, 3> grid{narrow((step.groups + rows - 1) / rows), narrow(rows), 1};
    commands.push_back({step.pipeline, grid, std::move(words), step.barrier, step.cost()});
    return;
  }
  const double cost_of_group = step.cost() / static_cast<double>(step.groups);
  const auto fitting = static_cast<int64_t>(flops_per_submission / cost_of_group);
  const int64_t most =
      std::min<int64_t>(std::max<int64_t>(fitting, traits.tuning.compute_units), traits.capabilities.max_groups);
  words.emplace_back();
  for (int64_t first = 0; first < step.groups; first += most) {
    const int64_t groups = std::min(most, step.groups - first);
    words.back() = narrow(first);
    const double cost = cost_of_group * static_cast<double>(groups);
    commands.push_back({step.pipeline, {narrow(groups), 1, 1}, words, step.barrier && first == 0, cost});
  }
}

uint64_t address_of(const Region& region, const gpu::Buffer& table, const Scratch& scratch) {
  const auto offset = static_cast<uint64_t>(region.offset);
  switch (region.kind) {
    case Region::Kind::kWeight:
      return offset;
    case Region::Kind::kScratch:
      return region.bytes == 0 ? table.address() : scratch.blocks[region.index]->address() + offset;
    case Region::Kind::kBoundary:
      return (table.address() + (kFirstAddress + region.index) * kWord) | kernels::kIndirect;
    default:
      return table.address();
  }
}

}  // namespace

/// What one run holds until the device has finished it and its status has been read.
struct Replayer::Flight {
  std::shared_ptr<Replayer> owner;
  std::shared_ptr<ScratchPool> pool;  ///< Null if the scratch memory is not to be kept.
  Instance instance;
  Scratch scratch;
  std::optional<Canaries> canaries;

  Flight() = default;
  Flight(const Flight&) = delete;
  Flight& operator=(const Flight&) = delete;
  ~Flight() {
    if (pool) pool->give_back(std::move(scratch));
    if (!instance.recording) return;
    const std::scoped_lock lock(owner->mutex_);
    instance.last_run = ++owner->runs_;
    std::vector<Instance>& idle = owner->idle_;
    idle.push_back(std::move(instance));
    // The latest is taken first, so the first lies unused for as long as fewer runs overlap than once did.
    if (owner->runs_ - idle.front().last_run > kMostIdleRuns) idle.erase(idle.begin());
  }
};

void Replayer::record(const Context& context, Instance& instance, const Scratch& scratch, bool timestamps) const {
  instance.recording.reset();
  instance.flops_per_submission = context.device->flops_per_submission();
  instance.late.clear();
  instance.step_of_command.clear();
  size_t spill = kFirstAddress + plan_.reads_input.size() + plan_.output_count;
  if (!instance.table) {
    size_t words = spill;
    for (const Step& step : plan_.steps) words += spills(step) ? parameter_words(step) : 0;
    instance.table = context.device->allocate(static_cast<int64_t>(words * kWord), gpu::Placement::kTable);
  }
  const auto split = [](uint64_t word) {
    return std::array{static_cast<uint32_t>(word), static_cast<uint32_t>(word >> 32U)};
  };
  std::vector<gpu::Command> commands;
  commands.reserve(plan_.steps.size());
  for (const Step& step : plan_.steps) {
    std::vector<uint32_t> words;
    words.reserve(parameter_words(step) * 2);
    for (const Region& region : step.regions) {
      const auto halves = split(address_of(region, *instance.table, scratch));
      words.insert(words.end(), halves.begin(), halves.end());
    }
    words.insert(words.end(), step.scalars.begin(), step.scalars.end());
    words.resize(parameter_words(step) * 2);
    if (spills(step)) {
      std::memcpy(instance.table->mapped() + spill * kWord, words.data(), words.size() * sizeof(uint32_t));
      const auto halves = split(instance.table->address() + spill * kWord);
      words.assign(halves.begin(), halves.end());
      if (step.late) instance.late.emplace_back(&step, spill + step.regions.size());
      spill += parameter_words(step);
    }
    add_commands(commands, step, std::move(words), context.traits, instance.flops_per_submission);
    if (timestamps) instance.step_of_command.resize(commands.size(), static_cast<size_t>(&step - plan_.steps.data()));
  }
  instance.recording = context.device->record(commands, timestamps);
  instance.scratch_id = scratch.id;
  context.report->count(Counter::kRecordings);
}

void Replayer::write_late(const Instance& instance, ir::Evaluator& sizes) const {
  const ir::Graph& graph = schedule_->graph();
  for (const auto& [step, word] : instance.late) {
    for (const kernels::BufferUse& use : step->dispatch->buffers) {
      if (use.value >= 0) count_elements(graph, use.value, sizes);
    }
    const std::vector<uint32_t> scalars = step->dispatch->scalars(sizes, 0);
    std::copy(scalars.begin(), scalars.end(), reinterpret_cast<uint32_t*>(instance.table->mapped() + word * kWord));
  }
}

void Replayer::replay(const Context& context, std::span<const gpu::Slice> boundary, ir::Evaluator& sizes,
                      const ProfileSink& profile) {
  if (plan_.steps.empty()) {
    if (profile) profile({}, {});
    return;
  }
  const auto flight = std::make_shared<Flight>();
  flight->owner = shared_from_this();
  if (context.options.keep_scratch) flight->pool = context.memory->scratch();
  Instance& instance = flight->instance;
  {
    const std::scoped_lock lock(mutex_);
    if (!idle_.empty()) {
      instance = std::move(idle_.back());
      idle_.pop_back();
    }
  }
  flight->scratch = context.memory->scratch()->take(*context.memory, plan_.scratch_bytes, instance.scratch_id);
  if (!instance.recording || instance.scratch_id != flight->scratch.id ||
      instance.step_of_command.empty() != !profile ||
      instance.flops_per_submission != context.device->flops_per_submission()) {
    record(context, instance, flight->scratch, profile != nullptr);
  }

  gpu::Queue& queue = context.device->queue();
  for (size_t i = 0; i < plan_.scratch_bytes.size() && context.options.debug.poison; ++i) {
    queue.fill({flight->scratch.blocks[i], 0, plan_.scratch_bytes[i]}, kPoison);
  }
  std::vector<gpu::Slice> watched;
  if (context.options.debug.canaries) {
    watched = flight->canaries.emplace().surround(context, plan_, schedule_->graph(), flight->scratch, boundary);
    boundary = watched;
  }

  std::vector<uint64_t> head(kFirstAddress);
  std::vector<std::shared_ptr<gpu::Buffer>> touched;
  for (const gpu::Slice& slice : boundary) {
    head.push_back(slice.buffer ? slice.address() : instance.table->address());
    if (slice.buffer) touched.push_back(slice.buffer);
  }
  std::memcpy(instance.table->mapped(), head.data(), head.size() * kWord);
  write_late(instance, sizes);

  RunScope::stop_if_terminated();
  const auto queued = profile ? DispatchLog::Clock::now() : DispatchLog::Clock::time_point();
  gpu::Ticket ticket = queue.replay(instance.recording, touched, flight, RunScope::stop_if_terminated);
  if (flight->canaries) ticket = flight->canaries->collect(*context.device);
  const auto check = [flight, profile, queued] {
    const Replayer& self = *flight->owner;
    if (profile) profile(queued, self.describe(flight->instance));
    if (flight->canaries) flight->canaries->check();
    uint32_t status = 0;
    if (self.plan_.can_fail) std::memcpy(&status, flight->instance.table->mapped(), sizeof(status));
    if (status != 0) fail(self.schedule_->graph().messages.at(status - 1));
  };
  const bool needs_check = plan_.can_fail || profile || flight->canaries;
  RunScope::after_wait(context.device, ticket, needs_check ? check : std::function<void()>());
}

std::vector<DispatchRecord> Replayer::describe(const Instance& instance) const {
  std::vector<double> times(plan_.steps.size());
  for (size_t command = 0; const double time : instance.recording->times_us()) {
    times[instance.step_of_command.at(command++)] += time;
  }
  const ir::Graph& graph = schedule_->graph();
  std::vector<DispatchRecord> records;
  for (const Step& step : plan_.steps) {
    DispatchRecord record{step.dispatch->label,     {},         {},         step.barrier,
                          times.at(records.size()), step.flops, step.bytes, step.details};
    for (const int origin : graph[step.value].origins) {
      record.nodes.push_back(graph.origins[static_cast<size_t>(origin)].name);
      record.ops.push_back(graph.origins[static_cast<size_t>(origin)].op);
    }
    records.push_back(std::move(record));
  }
  return records;
}

std::vector<std::shared_ptr<gpu::Buffer>> compute_once(const Context& context,
                                                       const std::shared_ptr<Schedule>& schedule,
                                                       WeightBuffers weights) {
  const auto sources = std::make_shared<const WeightBuffers>(std::move(weights));
  ir::Evaluator sizes;
  Plan plan = make_plan(context, *schedule, 0, *sources, sizes, {});

  std::vector<std::shared_ptr<gpu::Buffer>> results;
  std::vector<gpu::Slice> slices;
  for (const auto& output : schedule->graph().outputs) {
    const int64_t elements = count_elements(schedule->graph(), output.value, sizes);
    results.push_back(context.memory->allocate(byte_size(schedule->graph()[output.value].type, elements)));
    slices.push_back(whole(results.back()));
  }
  std::make_shared<Replayer>(std::move(plan), schedule, sources)->replay(context, slices, sizes, {});
  RunScope::settle();
  return results;
}

}  // namespace ortvk::runtime
