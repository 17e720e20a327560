#include "gpu/adapter/adapter.h"

#include <algorithm>
#include <array>
#include <sstream>
#include <string_view>
#include <tuple>
#include <utility>

#include "gpu/adapter/instance.h"
#include "gpu/os.h"
#include "ir/error.h"

namespace ortvk::gpu {
namespace {

/// Empty if the device has all that we require.
std::string missing_requirements(const Snapshot& s) {
  if (std::pair(s.api_major, s.api_minor) < std::pair(1, 2)) {
    return cat("has Vulkan ", s.api_major, '.', s.api_minor, ", but 1.2 is needed; a newer driver may have it");
  }
  const std::array<std::pair<bool, std::string_view>, 5> requirements{{
      {s.compute_queue, "a compute queue"},
      {s.buffer_device_address, "buffer device addresses"},
      {s.timeline_semaphores, "timeline semaphores"},
      {s.storage8, "8-bit storage"},
      {s.storage16, "16-bit storage"},
  }};
  std::string missing;
  for (const auto& [present, name] : requirements) {
    if (!present) missing += cat(missing.empty() ? "lacks " : ", ", name);
  }
  return missing;
}

/// Among the drivers of one device, the lowest wins.
int driver_rank(Driver driver) {
  switch (driver) {
    case Driver::kAmdOpenSource:
    case Driver::kNvk:
      return 1;
    case Driver::kAmdProprietary:
      return 2;
    case Driver::kDozen:
      return 3;
    default:
      return 0;
  }
}

bool same_device(const Snapshot& a, const Snapshot& b) {
  if (!a.pci_address.empty() && !b.pci_address.empty() && a.pci_address != b.pci_address) return false;
  // MoltenVK gives GPUs of one model the same UUID.
  if (a.driver == Driver::kMoltenVk && b.driver == Driver::kMoltenVk) return false;
  return (!a.uuid.empty() && a.uuid == b.uuid) || (!a.luid.empty() && a.luid == b.luid);
}

Adapter describe(const Snapshot& s, size_t index, bool allow_software) {
  Adapter adapter;
  adapter.name = s.name;
  adapter.vendor_id = s.vendor_id;
  adapter.device_id = s.device_id;
  adapter.type = s.type;
  adapter.driver = s.driver_text;
  adapter.driver_version = s.driver_version;
  adapter.api_version = cat(s.api_major, '.', s.api_minor, '.', s.api_patch);
  adapter.uuid = s.uuid;
  adapter.luid = s.luid;
  adapter.pci_address = s.pci_address;
  adapter.traits = traits_of(s);
  adapter.memory_bytes =
      adapter.traits.capabilities.unified_memory ? std::max(s.all_memory_bytes, s.memory_bytes) : s.memory_bytes;
  adapter.knows_compute_units = s.compute_units > 0;
  adapter.snapshot_index = index;
  adapter.unusable_reason = missing_requirements(s);
  if (adapter.unusable_reason.empty() && s.type == DeviceType::kSoftware && !allow_software) {
    adapter.unusable_reason =
        "is a software driver, far slower than the CPU provider; set ORT_VULKAN_ALLOW_SOFTWARE=1 to use it";
  }
  return adapter;
}

std::string explain_no_device(const std::vector<Adapter>& adapters) {
  if (adapters.empty()) return "Vulkan lists no device. Install your GPU's Vulkan driver.";
  std::string problem = "No Vulkan device is usable.";
  for (const Adapter& adapter : adapters) problem += cat(' ', adapter.name, ' ', adapter.unusable_reason, '.');
  return problem + " If there is a GPU, install or update its Vulkan driver.";
}

/// Makes every device weaker for the whole process. `names` is a comma-separated list of masks.
void mask_all(AdapterList& list, const std::string& names) {
  std::istringstream words(names);
  for (std::string name; std::getline(words, name, ',');) {
    for (Adapter& adapter : list.adapters) {
      if (!mask(adapter.traits, name)) fail("ORT_VULKAN_MASK holds '", name, "', which is not a trait mask.");
    }
  }
}

AdapterList discover() {
  try {
    AdapterList list =
        list_adapters(Instance::get().snapshots(), environment_variable("ORT_VULKAN_ALLOW_SOFTWARE") == "1");
    mask_all(list, environment_variable("ORT_VULKAN_MASK").value_or(""));
    return list;
  } catch (const Error& error) {
    return {{}, error.what()};
  }
}

}  // namespace

AdapterList list_adapters(std::span<const Snapshot> snapshots, bool allow_software) {
  std::vector<Adapter> candidates;
  for (size_t i = 0; i < snapshots.size(); ++i) candidates.push_back(describe(snapshots[i], i, allow_software));
  std::ranges::sort(candidates, {}, [&](const Adapter& a) {
    return std::tuple(!a.unusable_reason.empty(), driver_rank(snapshots[a.snapshot_index].driver), a.snapshot_index);
  });

  AdapterList list;
  for (Adapter& candidate : candidates) {
    const bool seen = std::ranges::any_of(list.adapters, [&](const Adapter& kept) {
      return same_device(snapshots[kept.snapshot_index], snapshots[candidate.snapshot_index]);
    });
    if (!seen) list.adapters.push_back(std::move(candidate));
  }

  // The loader's own order changes with the environment, so it only breaks ties between devices that look the same.
  std::ranges::sort(list.adapters, {}, [](const Adapter& a) {
    return std::tuple(!a.unusable_reason.empty(), a.type, !a.traits.capabilities.matrix.has_value(),
                      -(a.memory_bytes >> 30), std::string_view(a.pci_address), std::string_view(a.uuid),
                      a.snapshot_index);
  });
  int usable = 0;
  for (Adapter& adapter : list.adapters) {
    if (adapter.unusable_reason.empty()) adapter.id = usable++;
  }
  if (usable == 0) list.problem = explain_no_device(list.adapters);
  return list;
}

const AdapterList& adapters() {
  // Never destroyed, so that it outlasts objects that are released while the process exits.
  static const auto* const kList = new AdapterList(discover());
  return *kList;
}

Digest note_key(const Adapter& adapter, std::string_view topic) {
  return digest(cat(ORTVK_VERSION, ' ', adapter.name, ' ', adapter.vendor_id, ' ', adapter.device_id, ' ',
                    adapter.driver, ' ', adapter.driver_version, ' ', topic));
}

std::string to_string(DeviceType type) {
  constexpr std::array kNames{"discrete", "integrated", "virtual", "accelerator", "software"};
  return kNames.at(static_cast<size_t>(type));
}

}  // namespace ortvk::gpu
