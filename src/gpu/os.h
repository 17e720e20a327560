// Everything that depends on the operating system.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <system_error>

namespace ortvk::gpu {

/// In UTF-8 on Windows, and otherwise as it is.
std::optional<std::string> environment_variable(const char* name);

/// Empty if the user has none.
std::filesystem::path home_dir();

/// This project's folder in the user's cache, which need not exist yet. Empty if the user has none.
std::filesystem::path user_cache_dir();

/// The form of a path that the system's calls take at any length. Windows stops at 260 characters without it.
std::filesystem::path any_length(const std::filesystem::path& path);

/// Renames a file over another. Windows refuses while that one is open, and then it is overwritten in place.
void replace_file(const std::filesystem::path& from, const std::filesystem::path& to, std::error_code& error);

int64_t process_id();

/// A second descriptor for the same open file, or -1. Windows has none.
int duplicate_descriptor(int descriptor);
void close_descriptor(int descriptor);

/// Called once a driver has started a device.
void watch_for_exit();
/// True once the process is ending, when the driver may be gone already.
bool exiting();

/// Keeps this library in the process for good: its threads and the destructors of its thread-local objects outlive an
/// unloading.
void stay_loaded();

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
