#include "gpu/os.h"

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <mutex>
#include <string_view>
#include <thread>
#include <vector>

#ifdef _WIN32
#include <windows.h>
#else
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>
#endif

#include "ir/error.h"

namespace ortvk::gpu {
namespace {

namespace fs = std::filesystem;

std::atomic<bool>& in_child() {
  static std::atomic<bool> flag = false;
  return flag;
}

std::atomic<bool>& past_exit_handler() {
  static std::atomic<bool> flag = false;
  return flag;
}

#ifdef _WIN32

constexpr std::string_view kLoaderAdvice = "It comes with your GPU's driver: install or update that.";
constexpr const char* kHomeVariable = "USERPROFILE";

std::vector<fs::path> loader_names() { return {L"vulkan-1.dll"}; }

/// The C library's own copy of the environment is in the code page, and misses what .NET sets.
std::optional<std::wstring> wide_variable(std::string_view name) {
  const std::wstring wide_name(name.begin(), name.end());
  std::wstring value(GetEnvironmentVariableW(wide_name.c_str(), nullptr, 0), L'\0');
  if (value.empty()) return std::nullopt;
  value.resize(GetEnvironmentVariableW(wide_name.c_str(), value.data(), static_cast<DWORD>(value.size())));
  return value;
}

fs::path environment_path(const char* name) { return wide_variable(name).value_or(L""); }

fs::path cache_root() { return environment_path("LOCALAPPDATA"); }

template <class Function>
Function* find_function(HMODULE module, const char* name) {
  return module == nullptr ? nullptr
                           : reinterpret_cast<Function*>(reinterpret_cast<void*>(GetProcAddress(module, name)));
}

/// A bare name is sought in the system's folder alone, since anybody may have put a file in the working one.
void* load_symbol(const fs::path& library, const char* name, std::string& error) {
  const HMODULE module = library.has_parent_path()
                             ? LoadLibraryExW(any_length(fs::absolute(library)).c_str(), nullptr,
                                              LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_SYSTEM32)
                             : LoadLibraryExW(library.c_str(), nullptr, LOAD_LIBRARY_SEARCH_SYSTEM32);
  void* symbol = find_function<void>(module, name);
  if (symbol == nullptr) {
    const DWORD code = GetLastError();
    error = code == ERROR_MOD_NOT_FOUND ? "it was not found" : cat("Windows error ", code);
  }
  return symbol;
}

#else

constexpr const char* kHomeVariable = "HOME";

fs::path environment_path(const char* name) { return environment_variable(name).value_or(""); }

fs::path in_home(const char* folder) {
  const fs::path home = home_dir();
  return home.empty() ? home : home / folder;
}

#ifdef __APPLE__

constexpr std::string_view kLoaderAdvice = "Install the Vulkan SDK, or Homebrew's vulkan-loader and molten-vk.";

/// First the MoltenVK that is shipped beside this library. A bare name would be sought in the working folder too.
std::vector<fs::path> loader_names() {
  return {"@loader_path/libMoltenVK.dylib",      "@rpath/libvulkan.1.dylib",
          "/opt/homebrew/lib/libvulkan.1.dylib", "/usr/local/lib/libvulkan.1.dylib",
          "/opt/homebrew/lib/libMoltenVK.dylib", "/usr/local/lib/libMoltenVK.dylib"};
}

fs::path cache_root() { return in_home("Library/Caches"); }

#else

constexpr std::string_view kLoaderAdvice =
    "Install it (libvulkan1 on Debian and Ubuntu, vulkan-loader on Fedora) and your GPU's Vulkan driver.";

std::vector<fs::path> loader_names() { return {"libvulkan.so.1", "libvulkan.so"}; }

fs::path cache_root() {
  const fs::path root = environment_path("XDG_CACHE_HOME");
  return root.is_absolute() ? root : in_home(".cache");
}

#endif

void* load_symbol(const fs::path& library, const char* name, std::string& error) {
  void* module = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* symbol = module == nullptr ? nullptr : dlsym(module, name);
  if (symbol == nullptr && error.empty()) {
    const char* text = dlerror();
    error = text == nullptr ? "no reason given" : text;
  }
  return symbol;
}

#endif

}  // namespace

std::optional<std::string> environment_variable(const char* name) {
#ifdef _WIN32
  const auto value = wide_variable(name);
  if (!value) return std::nullopt;
  const std::u8string text = fs::path(*value).u8string();
  return std::string(text.begin(), text.end());
#else
  const char* value = std::getenv(name);
  if (value == nullptr) return std::nullopt;
  return value;
#endif
}

fs::path home_dir() { return environment_path(kHomeVariable); }

fs::path user_cache_dir() {
  const fs::path root = cache_root();
  return root.empty() ? root : root / "onnxruntime-ep-vulkan";
}

fs::path any_length(const fs::path& path) {
#ifdef _WIN32
  constexpr size_t kLongestFolder = MAX_PATH - 13;
  if (path.empty()) return path;
  // Windows takes what follows the prefix literally, so it must be free of "..", "." and forward slashes.
  const std::wstring whole = fs::absolute(path).lexically_normal().native();
  if (whole.size() <= kLongestFolder) return path;
  if (whole.starts_with(LR"(\\?\)") || whole.starts_with(LR"(\\.\)")) return whole;
  return whole.starts_with(LR"(\\)") ? LR"(\\?\UNC)" + whole.substr(1) : LR"(\\?\)" + whole;
#else
  return path;
#endif
}

void replace_file(const fs::path& from, const fs::path& to, std::error_code& error) {
  const fs::path source = any_length(from);
  const fs::path target = any_length(to);
  fs::rename(source, target, error);
#ifdef _WIN32
  // Most readers, virus scanners among them, let go in a moment.
  for (int attempt = 0; error && attempt < 5; ++attempt) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1 << attempt));
    fs::rename(source, target, error);
  }
  if (error && fs::copy_file(source, target, fs::copy_options::overwrite_existing, error)) fs::remove(source, error);
#endif
}

int64_t process_id() {
#ifdef _WIN32
  return GetCurrentProcessId();
#else
  return getpid();
#endif
}

#ifdef _WIN32
int duplicate_descriptor(int /*descriptor*/) { return -1; }
void close_descriptor(int /*descriptor*/) {}
#else
int duplicate_descriptor(int descriptor) { return fcntl(descriptor, F_DUPFD_CLOEXEC, 0); }
void close_descriptor(int descriptor) { close(descriptor); }
#endif

void watch_for_exit() {
  // Exit handlers run in reverse, so one that is added after the driver has started runs before the driver's own.
  static std::once_flag once;
  std::call_once(once, [] { static_cast<void>(std::atexit([] { past_exit_handler() = true; })); });
}

bool exiting() {
#ifdef _WIN32
  // Each DLL has exit handlers of its own, and the driver's run before ours, with all other threads already killed.
  static auto* const kShuttingDown =
      find_function<BOOLEAN NTAPI()>(GetModuleHandleW(L"ntdll.dll"), "RtlDllShutdownInProgress");
  if (kShuttingDown != nullptr && kShuttingDown() != 0) return true;
#endif
  return past_exit_handler();
}

void stay_loaded() {
#ifdef _WIN32
  HMODULE self = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     reinterpret_cast<const wchar_t*>(&in_child()), &self);
#endif
  // On Linux the linker marks the library so, and macOS unloads none that has thread-local objects.
}

void watch_for_fork() {
#ifndef _WIN32
  if (pthread_atfork(nullptr, nullptr, [] { in_child() = true; }) != 0) fail("Out of host memory.");
#endif
}

bool forked() { return in_child(); }

void refuse_if_forked() {
  if (!forked()) return;
  fail("Vulkan cannot be used in a process that was forked after Vulkan had started. ",
       "Use the 'spawn' start method, or fork before the provider is registered.");
}

void* open_vulkan_loader() {
  const fs::path chosen = environment_path("ORT_VULKAN_LOADER");
  std::string error;
  for (const fs::path& name : chosen.empty() ? loader_names() : std::vector{chosen}) {
    if (void* symbol = load_symbol(name, "vkGetInstanceProcAddr", error)) return symbol;
  }
  fail("The Vulkan loader could not be opened (", error, "). ",
       chosen.empty() ? kLoaderAdvice : "Correct or unset ORT_VULKAN_LOADER.");
}

void pause_briefly() {
#ifdef _WIN32
  YieldProcessor();
#elif defined(__x86_64__)
  __builtin_ia32_pause();
#else
  std::this_thread::yield();
#endif
}

}  // namespace ortvk::gpu
