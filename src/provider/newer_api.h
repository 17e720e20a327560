// What ONNX Runtime added to its plugin API after 1.24, the oldest headers that we build with. Each runtime that we
// support has all of it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "provider/ort.h"

namespace ortvk::provider {

inline constexpr uint32_t kProfilerVersion = 25;

/// `OrtEpProfilerImpl`. Events and their container are opaque.
struct ProfilerCallbacks {
  uint32_t version = kProfilerVersion;
  void(ORT_API_CALL* release)(ProfilerCallbacks* self) noexcept = nullptr;
  OrtStatus*(ORT_API_CALL* start)(ProfilerCallbacks* self, int64_t elapsed_ns) noexcept = nullptr;
  std::array<void*, 2> around_each_event{};
  OrtStatus*(ORT_API_CALL* end)(ProfilerCallbacks* self, void* container) noexcept = nullptr;
};

using CreateProfilerFunction = OrtStatus*(ORT_API_CALL*)(OrtEp * self, ProfilerCallbacks** profiler) noexcept;

/// `OrtEp` as of 1.25.
struct ProfiledEp : OrtEp {
#if ORT_API_VERSION < 25
  void* sync = nullptr;
  CreateProfilerFunction CreateProfiler = nullptr;  // NOLINT(readability-identifier-naming)
#endif

  ProfiledEp() : OrtEp{} {}

  void set_profiler(CreateProfilerFunction create) {
    ort_version_supported = ORT_API_VERSION < kProfilerVersion ? kProfilerVersion : ORT_API_VERSION;
    CreateProfiler = reinterpret_cast<decltype(CreateProfiler)>(create);
  }
};

/// The first entries of `OrtEpApi`, of which only those for profiling are spelled out.
struct ProfilingApi {
  static constexpr int kKernelEvent = 2;

  std::array<void*, 65> earlier;
  OrtStatus*(ORT_API_CALL* create_event)(int category, int32_t process, int32_t thread, const char* name,
                                         int64_t start_us, int64_t duration_us, const char* const* keys,
                                         const char* const* values, size_t count, void** event);
  void(ORT_API_CALL* release_event)(void* event);
  std::array<void*, 5> getters;
  OrtStatus*(ORT_API_CALL* add_events)(void* container, const void* const* events, size_t count);
};

inline const ProfilingApi& profiling_api() { return reinterpret_cast<const ProfilingApi&>(ep_api()); }

}  // namespace ortvk::provider
