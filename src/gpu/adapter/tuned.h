// What `ort-vulkan tune` has measured on a device. It lies in the shader cache, and is as disposable.
#pragma once

#include <map>
#include <string>

#include "gpu/adapter/adapter.h"
#include "gpu/shaders/disk_cache.h"

namespace ortvk::gpu {

/// The candidate that was quickest, by the text that describes a problem.
using Choices = std::map<std::string, std::string, std::less<>>;

/// Replaces the figures of `tuning` by those that were measured from its profile, if any were.
Choices load_tuned(const Adapter& adapter, const DiskCache& cache, Tuning& tuning);
/// Fails if the cache cannot be written.
void store_tuned(const Adapter& adapter, const DiskCache& cache, const Tuning& tuning, const Choices& choices);

}  // namespace ortvk::gpu
