#include "provider/device_choice.h"

#include <algorithm>
#include <array>

#include "ir/error.h"

namespace ortvk::provider {
namespace {

using enum gpu::DeviceType;

bool passes(const gpu::Adapter& adapter, Filter filter) {
  return filter == Filter::kAny || (filter == Filter::kNpu) == (adapter.type == kAccelerator);
}

/// Lower is better.
std::ptrdiff_t rank(const gpu::Adapter& adapter, Preference preference) {
  constexpr std::array kFastest = {kDiscrete, kIntegrated, kVirtual, kAccelerator, kSoftware};
  constexpr std::array kThriftiest = {kAccelerator, kIntegrated, kDiscrete, kVirtual, kSoftware};
  if (preference == Preference::kDefault) return 0;
  const auto& order = preference == Preference::kMinimumPower ? kThriftiest : kFastest;
  return std::ranges::find(order, adapter.type) - order.begin();
}

std::string describe(const gpu::Adapter& adapter) {
  return cat("device ", adapter.id.value_or(-1), " (", adapter.name, ", ", adapter.type, ')');
}

std::string describe(std::span<const gpu::Adapter> adapters) {
  std::string text;
  for (const gpu::Adapter& adapter : adapters) {
    if (adapter.id) text += cat(text.empty() ? "" : ", ", describe(adapter));
  }
  return text;
}

}  // namespace

void check_device_choice(const DeviceRequest& request, std::span<const gpu::Adapter> adapters, int picked) {
  const gpu::Adapter& current = adapters[static_cast<size_t>(picked)];
  if (request.device_id && *request.device_id != picked) {
    fail("device_id is ", *request.device_id, ", but ONNX Runtime was given ", describe(current),
         ". Leave device_id out, or append the OrtEpDevice that has that id. There are: ", describe(adapters));
  }
  // Without a filter, a preference chooses among devices of the picked one's kind.
  const Filter filter = request.filter.value_or(current.type == kAccelerator ? Filter::kNpu : Filter::kGpu);
  const Preference preference = request.device_id ? Preference::kDefault : request.preference;
  const gpu::Adapter* best = passes(current, filter) ? &current : nullptr;
  for (const gpu::Adapter& adapter : adapters) {
    if (!adapter.id || !passes(adapter, filter)) continue;
    if (best == nullptr || rank(adapter, preference) < rank(*best, preference)) best = &adapter;
  }
  if (best == nullptr) {
    fail("no device passes device_filter=", filter == Filter::kNpu ? "npu" : "gpu",
         ". Pass device_filter=any to use one of: ", describe(adapters));
  }
  if (best != &current) {
    fail(passes(current, filter) ? "performance_preference" : "device_filter", " asks for ", describe(*best),
         ", but ONNX Runtime picked ", describe(current),
         ", as only device_id steers it. Pass device_id=", best->id.value_or(-1),
         ", or let onnxruntime_ep_vulkan.provider(...) work it out");
  }
}

}  // namespace ortvk::provider
