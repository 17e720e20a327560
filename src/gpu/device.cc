#include "gpu/device.h"

#include <map>
#include <mutex>
#include <utility>

#include "gpu/context.h"
#include "gpu/memory/device_memory.h"
#include "gpu/os.h"
#include "gpu/queue/command_pool.h"
#include "gpu/shaders/pipeline_cache.h"
#include "ir/error.h"

namespace ortvk::gpu {
namespace {

struct SharedDevices {
  std::mutex mutex;
  std::map<int, std::shared_ptr<Device>> by_id;
};

/// Never destroyed: at exit the driver may be gone first.
SharedDevices& shared_devices() {
  static auto* const kDevices = new SharedDevices;
  return *kDevices;
}

const Adapter& find_adapter(int id) {
  const AdapterList& list = adapters();
  if (!list.problem.empty()) fail(list.problem);
  std::string valid;
  for (const Adapter& adapter : list.adapters) {
    if (adapter.id == id) return adapter;
    if (adapter.id) valid += cat(valid.empty() ? "" : ", ", *adapter.id, " (", adapter.name, ')');
  }
  fail("There is no Vulkan device ", id, ". The devices are: ", valid, '.');
}

}  // namespace

std::shared_ptr<Device> Device::open(int id) {
  const Adapter& adapter = find_adapter(id);
  refuse_if_forked();
  SharedDevices& shared = shared_devices();
  const std::scoped_lock lock(shared.mutex);
  std::shared_ptr<Device>& device = shared.by_id[id];
  if (device == nullptr || device->lost()) {
    device.reset();  // Its memory goes back before the new one asks for any.
    device = std::make_shared<Device>(adapter);
  }
  return device;
}

std::shared_ptr<Device> Device::open_faulty(int id, const Fault& fault, std::shared_ptr<void>& armed) {
  auto context = std::make_shared<Context>(find_adapter(id));
  armed = inject(*context, fault);
  SharedDevices& shared = shared_devices();
  const std::scoped_lock lock(shared.mutex);
  return shared.by_id[id] = std::make_shared<Device>(std::move(context));
}

void Device::close_unused() {
  SharedDevices& shared = shared_devices();
  const std::scoped_lock lock(shared.mutex);
  std::erase_if(shared.by_id, [](const auto& entry) { return entry.second.use_count() <= 1; });
}

Device::Device(const Adapter& adapter) : Device(std::make_shared<Context>(adapter)) {}

Device::Device(std::shared_ptr<Context> context)
    : context_(std::move(context)),
      memory_(std::make_unique<Memory>(context_, [this] { make_room(); })),
      pipelines_(std::make_unique<PipelineCache>(context_)),
      command_pool_(std::make_shared<CommandPool>(context_, VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT)),
      queue_(std::make_unique<Queue>(context_, *memory_)) {}

Device::~Device() = default;

const Adapter& Device::adapter() const { return context_->adapter; }

Counters Device::counters() const {
  const Tally& tally = context_->tally;
  return {tally.submissions, tally.pipelines,  tally.shader_compiles, tally.allocations,
          tally.bytes,       tally.peak_bytes, tally.used_bytes};
}

double Device::flops_per_submission() const { return context_->flops_per_submission; }

bool Device::lost() const { return context_->lost(); }

std::shared_ptr<Buffer> Device::allocate(int64_t bytes, Placement placement) {
  return memory_->allocate(bytes, placement);
}

void Device::add_cache(std::weak_ptr<BufferCache> cache) {
  const std::scoped_lock lock(caches_mutex_);
  std::erase_if(caches_, [](const auto& known) { return known.expired(); });
  caches_.push_back(std::move(cache));
}

void Device::make_room() {
  queue_->wait(queue_->latest(), false);
  const std::scoped_lock lock(caches_mutex_);
  for (const std::weak_ptr<BufferCache>& known : caches_) {
    if (const auto cache = known.lock()) cache->release_idle();
  }
}

void Device::drain() noexcept {
  if (!context_->may_destroy()) return;
  try {
    queue_->wait(queue_->latest(), false);
  } catch (const std::exception&) {
    // A lost device has released its work, and a failed submission stays queued for the next wait.
  }
}

void Device::trim() {
  if (keeps_blocks_) return;
  memory_->trim();
  command_pool_->trim();
}

int64_t Device::available_bytes() const { return memory_->available_bytes(); }

int64_t Device::process_bytes() const { return memory_->process_bytes(); }

std::vector<std::shared_ptr<const Pipeline>> Device::pipelines(std::span<const ShaderSource> sources,
                                                               const DiskCache& disk) {
  return pipelines_->get(sources, disk);
}

std::shared_ptr<Recording> Device::record(std::span<const Command> commands, bool timestamps) {
  return std::make_shared<Recording>(command_pool_, commands, timestamps);
}

}  // namespace ortvk::gpu
