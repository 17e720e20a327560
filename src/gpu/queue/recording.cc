#include "gpu/queue/recording.h"

#include <algorithm>

#include "gpu/queue/recording_state.h"
#include "gpu/shaders/pipeline_builder.h"
#include "ir/error.h"

namespace ortvk::gpu {
namespace {

void validate(const Context& context, const Command& command) {
  if (command.pipeline == nullptr || &command.pipeline->context() != &context) {
    fail("A command has no pipeline of this device.");
  }
  if (command.push.size() * sizeof(uint32_t) > kPushConstantBytes) {
    fail("The shader ", command.pipeline->name(), " is given ", command.push.size() * sizeof(uint32_t),
         " bytes of push constants, but the limit is ", kPushConstantBytes, '.');
  }
  for (size_t axis = 0; axis < command.groups.size(); ++axis) {
    const uint32_t limit = context.properties.limits.maxComputeWorkGroupCount[axis];
    if (command.groups.at(axis) > limit) {
      fail("The shader ", command.pipeline->name(), " is given ", command.groups.at(axis), " workgroups along axis ",
           axis, ", but the device's limit is ", limit, '.');
    }
  }
}

/// A single command over the limit is a part by itself.
std::vector<Recording::State::Part> cut(std::span<const Command> commands, double flops_per_part) {
  std::vector<Recording::State::Part> parts;
  for (const Command& command : commands) {
    if (parts.empty() ||
        (command.flops > 0 && parts.back().flops > 0 && parts.back().flops + command.flops > flops_per_part)) {
      parts.emplace_back();
    }
    ++parts.back().count;
    parts.back().flops += command.flops;
  }
  return parts;
}

VkQueryPool create_queries(Context& context, std::optional<OwnedQueryPool>& owner, size_t count) {
  auto info = make<VkQueryPoolCreateInfo>(VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO);
  info.queryType = VK_QUERY_TYPE_TIMESTAMP;
  info.queryCount = static_cast<uint32_t>(count);
  return owner.emplace(context, info, "create a query pool").get();
}

/// Does nothing without a pool.
void stamp(const Context& context, VkCommandBuffer target, VkQueryPool queries, uint32_t& query) {
  if (queries == VK_NULL_HANDLE) return;
  context.api.vkCmdWriteTimestamp(target, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, queries, query++);
}

/// Empty unless all have been written.
std::vector<uint64_t> read_ticks(Context& context, VkQueryPool queries, size_t count) {
  std::vector<uint64_t> ticks(count);
  const VkResult result = context.api.vkGetQueryPoolResults(context.device, queries, 0, static_cast<uint32_t>(count),
                                                            count * sizeof(uint64_t), ticks.data(), sizeof(uint64_t),
                                                            VK_QUERY_RESULT_64_BIT);
  context.check(result, "read timestamps");
  if (result != VK_SUCCESS) ticks.clear();
  return ticks;
}

/// The clock wraps at its valid bits. A difference in the upper half of the range is a step back, and gives nothing.
std::optional<double> elapsed_us(const Context& context, uint64_t from, uint64_t to) {
  const uint64_t valid = UINT64_MAX >> (64 - context.family.timestamp_bits);
  const uint64_t elapsed = (to - from) & valid;
  if (elapsed > valid / 2) return std::nullopt;
  return static_cast<double>(elapsed) * static_cast<double>(context.properties.limits.timestampPeriod) / 1000;
}

void write(const Context& context, VkCommandBuffer target, std::span<const Command> commands, VkQueryPool queries,
           uint32_t query) {
  const DeviceApi& api = context.api;
  if (queries != VK_NULL_HANDLE)
    api.vkCmdResetQueryPool(target, queries, query, static_cast<uint32_t>(commands.size() + 1));
  stamp(context, target, queries, query);
  const Pipeline* bound = nullptr;
  for (const Command& command : commands) {
    if (command.barrier_before && bound != nullptr) shader_barrier(api, target);
    // Some drivers reject an empty dispatch.
    if (std::ranges::min(command.groups) != 0) {
      if (bound != command.pipeline.get()) {
        bound = command.pipeline.get();
        api.vkCmdBindPipeline(target, VK_PIPELINE_BIND_POINT_COMPUTE, bound->handle());
      }
      if (!command.push.empty()) {
        api.vkCmdPushConstants(target, context.layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                               static_cast<uint32_t>(command.push.size() * sizeof(uint32_t)), command.push.data());
      }
      api.vkCmdDispatch(target, command.groups[0], command.groups[1], command.groups[2]);
    }
    stamp(context, target, queries, query);
  }
}

}  // namespace

Recording::Recording(const std::shared_ptr<CommandPool>& pool, std::span<const Command> commands, bool timestamps)
    : state_(std::make_unique<State>()) {
  Context& context = pool->context();
  State& state = *state_;
  state.pool = pool;
  state.timestamps = timestamps;
  state.pipelines.reserve(commands.size());
  for (const Command& command : commands) {
    validate(context, command);
    state.pipelines.push_back(command.pipeline);
  }
  const double limit = context.flops_per_submission;
  state.parts = cut(commands, limit);

  const bool has_clock = context.family.timestamp_bits != 0;
  VkQueryPool queries = VK_NULL_HANDLE;
  if (timestamps && has_clock && !commands.empty()) {
    queries = create_queries(context, state.queries, commands.size() + state.parts.size());
  }
  VkQueryPool timing = VK_NULL_HANDLE;
  if (state.parts.size() > 1 && has_clock && context.adapter.traits.tuning.submission_us > 0) {
    timing = create_queries(context, state.timing, 2 * state.parts.size());
  }
  uint32_t query = 0;
  uint32_t timing_query = 0;
  for (State::Part& part : state.parts) {
    part.share = part.flops / limit;
    part.commands = pool->record([&](VkCommandBuffer target) {
      if (timing != VK_NULL_HANDLE) context.api.vkCmdResetQueryPool(target, timing, timing_query, 2);
      stamp(context, target, timing, timing_query);
      write(context, target, commands.first(part.count), queries, query);
      stamp(context, target, timing, timing_query);
    });
    commands = commands.subspan(part.count);
    query += part.count + 1;
  }
}

void Recording::State::read_timing() {
  // A part that takes this many submissions' time comes near the watchdog.
  constexpr double kTooLong = 4;
  Context& context = pool->context();
  const std::vector<uint64_t> ticks = read_ticks(context, timing->get(), 2 * parts.size());
  timed = true;
  for (size_t i = 0; i < parts.size() && !ticks.empty(); ++i) {
    const std::optional<double> time = elapsed_us(context, ticks[2 * i], ticks[2 * i + 1]);
    if (!time || *time == 0) continue;
    parts[i].share = *time / context.adapter.traits.tuning.submission_us;
    const double fitting = parts[i].flops / parts[i].share;
    // A pause of the whole device must not leave it with tiny submissions for good.
    const double least = context.adapter.traits.tuning.flops_per_submission / 32;
    if (parts[i].share > kTooLong && fitting < context.flops_per_submission) {
      context.flops_per_submission = std::max(fitting, least);
    }
  }
}

Recording::~Recording() = default;

std::vector<double> Recording::times_us() const {
  const State& state = *state_;
  std::vector<double> times(state.timestamps ? state.pipelines.size() : 0);
  if (!state.queries) return times;

  Context& context = state.pool->context();
  const size_t count = times.size() + state.parts.size();
  const auto ticks = state.latest != 0 ? read_ticks(context, state.queries->get(), count) : std::vector<uint64_t>();
  if (ticks.empty()) fail("A recording has no times until its replay has finished.");
  auto time = times.begin();
  auto tick = ticks.begin();
  for (const State::Part& part : state.parts) {
    uint64_t latest = *tick++;
    for (uint32_t i = 0; i < part.count; ++i, ++time, ++tick) {
      const std::optional<double> elapsed = elapsed_us(context, latest, *tick);
      if (!elapsed) continue;
      *time = *elapsed;
      latest = *tick;
    }
  }
  return times;
}

}  // namespace ortvk::gpu
