// The machine's Vulkan devices, in a stable order with the best first.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gpu/adapter/snapshot.h"
#include "gpu/adapter/traits.h"
#include "gpu/hash.h"

namespace ortvk::gpu {

struct Adapter {
  std::optional<int> id;  ///< Its place in the list. None if it is unusable, or software and hidden.
  std::string name;
  uint32_t vendor_id = 0;
  uint32_t device_id = 0;  ///< The PCI device, not the `device_id` option.
  DeviceType type = DeviceType::kDiscrete;
  std::string driver;
  uint32_t driver_version = 0;
  std::string api_version;
  std::string uuid;          ///< Lower-case 8-4-4-4-12 hexadecimal digits, or empty.
  std::string luid;          ///< Windows' name for it until the next boot: 0x and 16 hexadecimal digits, or empty.
  std::string pci_address;   ///< Like 0000:01:00.0, or empty.
  int64_t memory_bytes = 0;  ///< That tensors can lie in.
  bool knows_compute_units = false;
  std::string unusable_reason;  ///< Why it has no id.
  Traits traits;
  size_t snapshot_index = 0;  ///< Its place in the loader's own order.
};

struct AdapterList {
  std::vector<Adapter> adapters;  ///< Those with an id come first, so `adapters[id]` has that id.
  std::string problem;            ///< If none has an id: what is missing, and how to get it.
};

/// Asks the loader once in the life of the process. A missing loader or driver is a `problem`, not an exception.
/// Software drivers get an id only if ORT_VULKAN_ALLOW_SOFTWARE is 1.
const AdapterList& adapters();

/// A pure function: keeps the best driver of each device, sorts, and numbers the usable ones.
AdapterList list_adapters(std::span<const Snapshot> snapshots, bool allow_software);

/// Names what the cache knows about `topic` for this device, this driver and this release.
Digest note_key(const Adapter& adapter, std::string_view topic);

/// "discrete", "integrated", "virtual", "accelerator" or "software".
std::string to_string(DeviceType type);

}  // namespace ortvk::gpu
