#include "gpu/os.h"

#include <atomic>
#include <cstdlib>
#include <string_view>
#include <thread>
#include <vector>

#ifdef _WIN32
#include <windows.h>
#else
#include <dlfcn.h>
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

#ifdef _WIN32

constexpr std::string_view kLoaderAdvice = "It comes with your GPU's driver: install or update that.";

std::vector<fs::path> loader_names() { return {L"vulkan-1.dll"}; }

fs::path environment_path(std::string_view name) {
  const wchar_t* value = _wgetenv(std::wstring(name.begin(), name.end()).c_str());
  return value == nullptr ? fs::path() : fs::path(value);
}

fs::path cache_root() { return environment_path("LOCALAPPDATA"); }

void* load_symbol(const fs::path& library, const char* name, std::string& error) {
  HMODULE module = LoadLibraryExW(library.c_str(), nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
  void* symbol = module == nullptr ? nullptr : reinterpret_cast<void*>(GetProcAddress(module, name));
  if (symbol == nullptr) error = cat("Windows error ", GetLastError());
  return symbol;
}

#else

fs::path environment_path(const char* name) { return environment_variable(name).value_or(""); }

fs::path in_home(const char* folder) {
  const fs::path home = environment_path("HOME");
  return home.empty() ? home : home / folder;
}

#ifdef __APPLE__

constexpr std::string_view kLoaderAdvice = "Install the Vulkan SDK, or Homebrew's vulkan-loader and molten-vk.";

std::vector<fs::path> loader_names() {
  return {"libvulkan.1.dylib", "/opt/homebrew/lib/libvulkan.1.dylib", "/usr/local/lib/libvulkan.1.dylib",
          "libMoltenVK.dylib"};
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
  const char* value = std::getenv(name);
  if (value == nullptr) return std::nullopt;
  return value;
}

fs::path user_cache_dir() {
  const fs::path root = cache_root();
  return root.empty() ? root : root / "onnxruntime-ep-vulkan";
}

int64_t process_id() {
#ifdef _WIN32
  return GetCurrentProcessId();
#else
  return getpid();
#endif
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
#if defined(__GNUC__) && defined(__x86_64__)
  __builtin_ia32_pause();
#else
  std::this_thread::yield();
#endif
}

}  // namespace ortvk::gpu
