// Copies between the caller's memory and staging memory.
#pragma once

#include <cstdint>

namespace ortvk::gpu {

/// Like `memcpy`. One core moves far less than the bus does, so a large copy is shared among a few threads.
void copy_on_host(void* to, const void* from, int64_t bytes);

}  // namespace ortvk::gpu
