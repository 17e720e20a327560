// Turns a session's configuration entries into its options, as docs/options.md describes them.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>

#include "gpu/adapter/adapter.h"
#include "runtime/options.h"

namespace ortvk::provider {

/// Reads the entries `ep.<provider name>.*` and `ep.dml.*`. The runtime has already picked `adapters[device_id]`.
/// Fails on an unknown key or value, and on options that ask for another device.
runtime::Options parse_options(const std::map<std::string, std::string>& entries, std::string_view provider_name,
                               std::span<const gpu::Adapter> adapters, int device_id);

}  // namespace ortvk::provider
