// Everything that depends on the operating system.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace ortvk::gpu {

std::optional<std::string> environment_variable(const char* name);

/// This project's folder in the user's cache, which need not exist yet. Empty if the user has none.
std::filesystem::path user_cache_dir();

int64_t process_id();

/// Called once Vulkan has started. A child that is forked later has none of the threads, and shares the mapped memory
/// with its parent or lacks it, so it must not even write to a buffer.
void watch_for_fork();
/// True in such a child. Cheap enough for every copy.
bool forked();
void refuse_if_forked();

/// Opens the Vulkan loader for the life of the process and returns its `vkGetInstanceProcAddr`.
/// ORT_VULKAN_LOADER names a file to use in place of the system's. Fails with advice on how to install one.
void* open_vulkan_loader();

/// Tells the processor that this thread is polling.
void pause_briefly();

}  // namespace ortvk::gpu
