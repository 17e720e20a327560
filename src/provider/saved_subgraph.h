// What an EPContext node of ours holds. Users keep such models, so every release reads every earlier version.
//
// Version 1 is the 8 bytes ORTVKCTX; the version, as 32 bits; the XXH3-128 hash of all that follows; the length of a
// JSON text, as 64 bits; that text; and the bytes that the text refers to by [offset, length]. Numbers are
// little-endian.
#pragma once

#include <string>
#include <string_view>

#include "gpu/shaders/disk_cache.h"
#include "ops/model/node.h"
#include "runtime/options.h"

namespace ortvk::provider {

struct SavedSubgraph {
  /// Its inputs are the node's, among them the weights that stay initializers of the model.
  ops::Subgraph subgraph;
  /// Only those that change results.
  runtime::Options options;
  /// As disposable as the shader cache.
  gpu::Bundle::Entries compiled;
};

std::string encode(const SavedSubgraph& saved);
/// Fails if the bytes are damaged, or of a later version.
SavedSubgraph decode(std::string_view bytes);

}  // namespace ortvk::provider
