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

void write(const Context& context, VkCommandBuffer target, std::span<const Command> commands, VkQueryPool queries,
           uint32_t query) {
  const DeviceApi& api = context.api;
  const auto stamp = [&] {
    if (queries != VK_NULL_HANDLE)
      api.vkCmdWriteTimestamp(target, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, queries, query++);
  };
  if (queries != VK_NULL_HANDLE)
    api.vkCmdResetQueryPool(target, queries, query, static_cast<uint32_t>(commands.size() + 1));
  stamp();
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
    stamp();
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
  state.parts = cut(commands, context.adapter.traits.tuning.flops_per_submission);

  VkQueryPool queries = VK_NULL_HANDLE;
  if (timestamps && context.family.timestamp_bits != 0 && !commands.empty()) {
    auto info = make<VkQueryPoolCreateInfo>(VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO);
    info.queryType = VK_QUERY_TYPE_TIMESTAMP;
    info.queryCount = static_cast<uint32_t>(commands.size() + state.parts.size());
    queries = state.queries.emplace(context, info, "create a query pool").get();
  }
  uint32_t query = 0;
  for (State::Part& part : state.parts) {
    part.commands = pool->record(
        [&](VkCommandBuffer target) { write(context, target, commands.first(part.count), queries, query); });
    commands = commands.subspan(part.count);
    query += part.count + 1;
  }
}

Recording::~Recording() = default;

std::vector<double> Recording::times_us() const {
  const State& state = *state_;
  std::vector<double> times(state.timestamps ? state.pipelines.size() : 0);
  if (!state.queries) return times;

  Context& context = state.pool->context();
  std::vector<uint64_t> ticks(times.size() + state.parts.size());
  VkResult result = VK_NOT_READY;
  if (state.replayed) {
    result = context.api.vkGetQueryPoolResults(context.device, state.queries->get(), 0,
                                               static_cast<uint32_t>(ticks.size()), ticks.size() * sizeof(uint64_t),
                                               ticks.data(), sizeof(uint64_t), VK_QUERY_RESULT_64_BIT);
  }
  context.check(result, "read timestamps");
  if (result != VK_SUCCESS) fail("A recording has no times until its replay has finished.");

  // The clock wraps at its valid bits. A difference in the upper half of the range is a step back.
  const uint64_t valid = UINT64_MAX >> (64 - context.family.timestamp_bits);
  const double tick_us = static_cast<double>(context.properties.limits.timestampPeriod) / 1000;
  auto time = times.begin();
  auto tick = ticks.begin();
  for (const State::Part& part : state.parts) {
    uint64_t latest = *tick++;
    for (uint32_t i = 0; i < part.count; ++i, ++time, ++tick) {
      const uint64_t elapsed = (*tick - latest) & valid;
      if (elapsed > valid / 2) continue;
      *time = static_cast<double>(elapsed) * tick_us;
      latest = *tick;
    }
  }
  return times;
}

}  // namespace ortvk::gpu
