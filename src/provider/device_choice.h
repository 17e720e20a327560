// Holds the options that describe a device against the one that the runtime picked before it showed them to us.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "gpu/adapter/adapter.h"

namespace ortvk::provider {

enum class Preference : uint8_t { kDefault, kHighPerformance, kMinimumPower };
enum class Filter : uint8_t { kGpu, kNpu, kAny };

struct DeviceRequest {
  std::optional<int> device_id;
  Preference preference = Preference::kDefault;
  std::optional<Filter> filter;
};

/// Fails, saying what to pass, unless `adapters[picked]` meets the request. A `device_id` overrides the preference.
void check_device_choice(const DeviceRequest& request, std::span<const gpu::Adapter> adapters, int picked);

}  // namespace ortvk::provider
