#include "gpu/faults.h"

#include <atomic>
#include <map>
#include <mutex>
#include <utility>

#include "gpu/context.h"

namespace ortvk::gpu {
namespace {

struct Countdown {
  Fault fault;
  std::atomic<int64_t> calls = 0;

  bool fails() {
    const int64_t past_first = calls++ - fault.first;
    return past_first >= 0 && past_first < fault.times;
  }
};

/// The table holds plain functions, which find their state by the device of the handle that they are given.
template <class Function>
struct Interceptor;

template <class Handle, class... Arguments>
struct Interceptor<VkResult(VKAPI_PTR*)(Handle, Arguments...)> {
  using Function = VkResult(VKAPI_PTR*)(Handle, Arguments...);

  struct Route {
    Function driver = nullptr;
    VkResult error = VK_SUCCESS;
    std::weak_ptr<Countdown> countdown;
  };
  struct Routes {
    std::mutex mutex;
    std::map<const void*, Route> by_device;
  };

  static Routes& routes() {
    static auto* const kRoutes = new Routes;
    return *kRoutes;
  }

  /// The loader starts a device, its queues and its command buffers with the same pointer, by which layers know them.
  static const void* device_of(const void* handle) { return *static_cast<const void* const*>(handle); }

  static VkResult VKAPI_CALL call(Handle handle, Arguments... arguments) {
    std::unique_lock lock(routes().mutex);
    const Route route = routes().by_device.at(device_of(handle));
    lock.unlock();
    const std::shared_ptr<Countdown> countdown = route.countdown.lock();
    return countdown && countdown->fails() ? route.error : route.driver(handle, arguments...);
  }

  static void install(VkDevice device, Function& entry, VkResult error, const std::shared_ptr<Countdown>& countdown) {
    const std::scoped_lock lock(routes().mutex);
    routes().by_device[device_of(device)] = {std::exchange(entry, call), error, countdown};
  }
};

}  // namespace

std::shared_ptr<void> inject(Context& context, const Fault& fault) {
  const auto countdown = std::make_shared<Countdown>(fault);
  const auto intercept = [&]<class Function>(Function& entry, VkResult error) {
    Interceptor<Function>::install(context.device, entry, error, countdown);
  };
  switch (fault.kind) {
    case Fault::Kind::kAllocation:
      context.frugal = true;
      intercept(context.api.vkAllocateMemory, VK_ERROR_OUT_OF_DEVICE_MEMORY);
      break;
    case Fault::Kind::kPipeline:
      intercept(context.api.vkCreateComputePipelines, VK_ERROR_OUT_OF_HOST_MEMORY);
      break;
    case Fault::Kind::kRecording:
      intercept(context.api.vkEndCommandBuffer, VK_ERROR_OUT_OF_HOST_MEMORY);
      break;
    case Fault::Kind::kSubmission:
      intercept(context.api.vkQueueSubmit, VK_ERROR_OUT_OF_DEVICE_MEMORY);
      break;
    case Fault::Kind::kLoss:
      intercept(context.api.vkQueueSubmit, VK_ERROR_DEVICE_LOST);
      break;
  }
  return countdown;
}

}  // namespace ortvk::gpu
