#include "producer.h"

#include <cstring>
#include <stdexcept>
#include <utility>
#include <vulkan/vulkan_raii.hpp>

namespace {

using Usage = vk::BufferUsageFlagBits;
using Memory = vk::MemoryPropertyFlagBits;

constexpr auto kMemoryHandle = vk::ExternalMemoryHandleTypeFlagBits::eOpaqueFd;
constexpr auto kTimelineHandle = vk::ExternalSemaphoreHandleTypeFlagBits::eOpaqueFd;

vk::raii::PhysicalDevice find_gpu(const vk::raii::Instance& instance, const std::string& uuid) {
  for (vk::raii::PhysicalDevice& gpu : instance.enumeratePhysicalDevices()) {
    const auto properties = gpu.getProperties2<vk::PhysicalDeviceProperties2, vk::PhysicalDeviceIDProperties>();
    std::string text;
    for (const uint8_t byte : properties.get<vk::PhysicalDeviceIDProperties>().deviceUUID) {
      if (text.size() == 8 || text.size() == 13 || text.size() == 18 || text.size() == 23) text += '-';
      text += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
    }
    if (text == uuid) return std::move(gpu);
  }
  throw std::runtime_error("no GPU has the UUID " + uuid);
}

uint32_t compute_family(const vk::raii::PhysicalDevice& gpu) {
  const auto families = gpu.getQueueFamilyProperties();
  uint32_t family = 0;
  while (!(families.at(family).queueFlags & vk::QueueFlagBits::eCompute)) ++family;
  return family;
}

vk::raii::Device open_device(const vk::raii::PhysicalDevice& gpu, bool shares_timeline) {
  std::vector<const char*> extensions{VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME};
  if (shares_timeline) extensions.push_back(VK_KHR_EXTERNAL_SEMAPHORE_FD_EXTENSION_NAME);
  const auto features = vk::PhysicalDeviceVulkan12Features().setTimelineSemaphore(true).setBufferDeviceAddress(true);
  const float priority = 1;
  const vk::DeviceQueueCreateInfo queue({}, compute_family(gpu), 1, &priority);
  return {gpu, vk::DeviceCreateInfo({}, queue, {}, extensions, nullptr, &features)};
}

}  // namespace

struct Producer::State {
  vk::raii::Context context;
  vk::ApplicationInfo application{"producer", 1, nullptr, 0, VK_API_VERSION_1_2};
  vk::raii::Instance instance{context, vk::InstanceCreateInfo({}, &application)};
  vk::raii::PhysicalDevice gpu;
  vk::raii::Device device;
  uint32_t family = compute_family(gpu);
  vk::raii::Queue queue{device, family, 0};
  vk::raii::CommandPool pool{device, {vk::CommandPoolCreateFlagBits::eResetCommandBuffer, family}};
  vk::raii::CommandBuffers commands{device, {pool, vk::CommandBufferLevel::ePrimary, 2}};
  vk::raii::Semaphore timeline = nullptr;
  vk::raii::DeviceMemory shared_memory = nullptr, host_memory = nullptr;
  vk::raii::Buffer shared = nullptr, host = nullptr;

  State(const std::string& uuid, bool shares_timeline)
      : gpu(find_gpu(instance, uuid)), device(open_device(gpu, shares_timeline)) {}

  /// Of the first memory type with these properties.
  vk::raii::DeviceMemory allocate(const vk::raii::Buffer& buffer, vk::MemoryPropertyFlags wanted,
                                  const void* next) const {
    const vk::MemoryRequirements needs = buffer.getMemoryRequirements();
    const auto types = gpu.getMemoryProperties().memoryTypes;
    uint32_t type = 0;
    while ((types.at(type).propertyFlags & wanted) != wanted || (needs.memoryTypeBits >> type & 1) == 0) ++type;
    vk::raii::DeviceMemory memory(device, {needs.size, type, next});
    buffer.bindMemory(memory, 0);
    return memory;
  }

  /// Takes the shared buffer over from the other device, or hands it over.
  void transfer(const vk::raii::CommandBuffer& into, uint32_t from, uint32_t to) const {
    const auto access = vk::AccessFlagBits::eMemoryRead | vk::AccessFlagBits::eMemoryWrite;
    const auto all = vk::PipelineStageFlagBits::eAllCommands;
    into.pipelineBarrier(all, all, {}, {}, vk::BufferMemoryBarrier(access, access, from, to, shared, 0, VK_WHOLE_SIZE),
                         {});
  }
};

Producer::Producer(const std::string& uuid, uint64_t bytes, bool shares_timeline)
    : state_(std::make_unique<State>(uuid, shares_timeline)) {
  State& s = *state_;
  const vk::ExportSemaphoreCreateInfo exported_timeline(kTimelineHandle);
  const vk::SemaphoreTypeCreateInfo timeline(vk::SemaphoreType::eTimeline, 0,
                                             shares_timeline ? &exported_timeline : nullptr);
  s.timeline = {s.device, vk::SemaphoreCreateInfo({}, &timeline)};

  // The provider imports the first type of device-local memory, and reads it by address.
  const vk::ExternalMemoryBufferCreateInfo external(kMemoryHandle);
  const auto usage = Usage::eTransferSrc | Usage::eTransferDst | Usage::eStorageBuffer | Usage::eShaderDeviceAddress;
  s.shared = {s.device, vk::BufferCreateInfo({}, bytes, usage).setPNext(&external)};
  const vk::ExportMemoryAllocateInfo exported(kMemoryHandle);
  const vk::MemoryAllocateFlagsInfo flags(vk::MemoryAllocateFlagBits::eDeviceAddress, 0, &exported);
  s.shared_memory = s.allocate(s.shared, Memory::eDeviceLocal, &flags);

  s.host = {s.device, vk::BufferCreateInfo({}, bytes, Usage::eTransferDst)};
  s.host_memory = s.allocate(s.host, Memory::eHostVisible | Memory::eHostCoherent, nullptr);
}

Producer::~Producer() { state_->device.getDispatcher()->vkDeviceWaitIdle(*state_->device); }

uint64_t Producer::size() const { return state_->shared.getMemoryRequirements().size; }
int Producer::export_memory() const { return state_->device.getMemoryFdKHR({state_->shared_memory, kMemoryHandle}); }
int Producer::export_timeline() const { return state_->device.getSemaphoreFdKHR({state_->timeline, kTimelineHandle}); }

void Producer::draw(uint64_t bytes, float value, uint64_t done) {
  State& s = *state_;
  uint32_t bits = 0;
  std::memcpy(&bits, &value, sizeof bits);
  const vk::raii::CommandBuffer& commands = s.commands[0];
  commands.begin({});
  commands.fillBuffer(s.shared, 0, bytes, bits);
  s.transfer(commands, s.family, VK_QUEUE_FAMILY_EXTERNAL);
  commands.end();
  const auto values = vk::TimelineSemaphoreSubmitInfo().setSignalSemaphoreValues(done);
  s.queue.submit(vk::SubmitInfo({}, {}, *commands, *s.timeline, &values));
}

std::vector<float> Producer::read(uint64_t offset, uint64_t count, uint64_t ready) {
  State& s = *state_;
  const vk::raii::CommandBuffer& commands = s.commands[1];
  commands.begin({});
  s.transfer(commands, VK_QUEUE_FAMILY_EXTERNAL, s.family);
  commands.copyBuffer(s.shared, s.host, vk::BufferCopy(offset, 0, count * sizeof(float)));
  const vk::PipelineStageFlags stage = vk::PipelineStageFlagBits::eAllCommands;
  commands.pipelineBarrier(stage, vk::PipelineStageFlagBits::eHost, {},
                           vk::MemoryBarrier(vk::AccessFlagBits::eTransferWrite, vk::AccessFlagBits::eHostRead), {},
                           {});
  commands.end();
  const auto values = vk::TimelineSemaphoreSubmitInfo().setWaitSemaphoreValues(ready);
  s.queue.submit(vk::SubmitInfo(*s.timeline, stage, *commands, {}, &values));
  s.queue.waitIdle();
  const auto* mapped = static_cast<const float*>(s.host_memory.mapMemory(0, VK_WHOLE_SIZE));
  std::vector<float> result(mapped, mapped + count);
  s.host_memory.unmapMemory();
  return result;
}

void Producer::wait_on_host(uint64_t value) const {
  static_cast<void>(state_->device.waitSemaphores({{}, *state_->timeline, value}, UINT64_MAX));
}

void Producer::signal_on_host(uint64_t value) const { state_->device.signalSemaphore({state_->timeline, value}); }
