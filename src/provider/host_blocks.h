// Host memory that passes for device memory, in a session whose CPU nodes would read the device's.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ortvk::provider {

// All are thread-safe.
void* allocate_host_block(size_t size);
/// Returns false if the pointer is not the start of a block.
bool free_host_block(void* pointer);
bool lies_in_host_block(const void* pointer, int64_t size);

}  // namespace ortvk::provider
