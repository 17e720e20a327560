#include "gpu/queue/command_pool.h"

#include <utility>

namespace ortvk::gpu {
namespace {

constexpr size_t kMaxIdle = 64;

struct Scope {
  VkPipelineStageFlags stages;
  VkAccessFlags access;
};

constexpr Scope operator|(Scope a, Scope b) { return {a.stages | b.stages, a.access | b.access}; }

constexpr Scope kShader{VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};
constexpr Scope kTransfer{VK_PIPELINE_STAGE_TRANSFER_BIT, VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT};
constexpr Scope kHost{VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT | VK_ACCESS_HOST_WRITE_BIT};

void barrier(const DeviceApi& api, VkCommandBuffer commands, Scope before, Scope after) {
  auto memory = make<VkMemoryBarrier>(VK_STRUCTURE_TYPE_MEMORY_BARRIER);
  memory.srcAccessMask = before.access & (VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT);
  memory.dstAccessMask = after.access;
  api.vkCmdPipelineBarrier(commands, before.stages, after.stages, 0, 1, &memory, 0, nullptr, 0, nullptr);
}

VkCommandPoolCreateInfo pool_info(const Context& context) {
  auto info = make<VkCommandPoolCreateInfo>(VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO);
  info.flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT;
  info.queueFamilyIndex = context.family.index;
  return info;
}

}  // namespace

CommandPool::CommandPool(std::shared_ptr<Context> context, VkCommandBufferUsageFlags usage)
    : context_(std::move(context)), usage_(usage), pool_(*context_, pool_info(*context_), "create a command pool") {
  idle_.reserve(kMaxIdle);  // So that recycling cannot throw.
}

CommandPool::Commands CommandPool::record(const std::function<void(VkCommandBuffer)>& body) {
  const DeviceApi& api = context_->api;
  const std::scoped_lock lock(mutex_);
  VkCommandBuffer commands = VK_NULL_HANDLE;
  if (idle_.empty()) {
    auto info = make<VkCommandBufferAllocateInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO);
    info.commandPool = pool_.get();
    info.commandBufferCount = 1;
    context_->check(api.vkAllocateCommandBuffers(context_->device, &info, &commands), "allocate a command buffer");
  } else {
    commands = idle_.back();
    idle_.pop_back();
  }
  try {
    auto begin = make<VkCommandBufferBeginInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO);
    begin.flags = usage_;
    context_->check(api.vkBeginCommandBuffer(commands, &begin), "record commands");
    body(commands);
    barrier(api, commands, kShader | kTransfer, kShader | kTransfer | kHost);
    context_->check(api.vkEndCommandBuffer(commands), "record commands");
  } catch (...) {
    api.vkFreeCommandBuffers(context_->device, pool_.get(), 1, &commands);
    throw;
  }
  return {commands, Recycler{this}};
}

void CommandPool::trim() {
  if (!context_->may_destroy()) return;
  const std::scoped_lock lock(mutex_);
  if (idle_.empty()) return;
  context_->api.vkFreeCommandBuffers(context_->device, pool_.get(), static_cast<uint32_t>(idle_.size()), idle_.data());
  idle_.clear();
  context_->api.vkTrimCommandPool(context_->device, pool_.get(), 0);
}

void CommandPool::recycle(VkCommandBuffer commands) {
  const std::scoped_lock lock(mutex_);
  if (idle_.size() < kMaxIdle) {
    idle_.push_back(commands);
  } else if (context_->may_destroy()) {
    context_->api.vkFreeCommandBuffers(context_->device, pool_.get(), 1, &commands);
  }
}

void shader_barrier(const DeviceApi& api, VkCommandBuffer commands) { barrier(api, commands, kShader, kShader); }

void transfer_barrier(const DeviceApi& api, VkCommandBuffer commands) { barrier(api, commands, kTransfer, kTransfer); }

}  // namespace ortvk::gpu
