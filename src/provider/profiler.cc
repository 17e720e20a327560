#include "provider/profiler.h"

#include <array>
#include <nlohmann/json.hpp>
#include <string>
#include <utility>

#include "gpu/os.h"
#include "ir/error.h"

namespace ortvk::provider {
namespace {

using Clock = runtime::DispatchLog::Clock;

/// No thread of the host has this id, so the dispatches get a row of their own.
constexpr int32_t kGpuThread = 0;

/// The runtime copies a value that starts with a bracket into the trace as it is, and older ones escape no other.
std::string listed(const std::vector<std::string>& names) {
  return nlohmann::json(names).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

class Profiler : public ProfilerCallbacks, public RuntimeBound {
 public:
  explicit Profiler(std::shared_ptr<runtime::DispatchLog> log) : log_(std::move(log)) {
    release = [](ProfilerCallbacks* self) noexcept { delete static_cast<Profiler*>(self); };
    start = [](ProfilerCallbacks* self, int64_t elapsed_ns) noexcept {
      return with_status<Profiler>(self, [&](Profiler& profiler) {
        profiler.origin_ =
            Clock::now() - std::chrono::duration_cast<Clock::duration>(std::chrono::nanoseconds(elapsed_ns));
        profiler.entries_ = profiler.log_->listen();
      });
    };
    end = [](ProfilerCallbacks* self, void* container) noexcept {
      return with_status<Profiler>(self, [&](Profiler& profiler) { profiler.write(container); });
    };
  }

 private:
  void write(void* container) {
    // The trace has whole microseconds, and many dispatches take only a few.
    constexpr std::array kKeys{"provider", "nodes", "ops", "gpu_time_us"};
    for (const auto& [began, dispatch] : log_->take(std::exchange(entries_, nullptr))) {
      const std::array<std::string, 3> texts{listed(dispatch.nodes), listed(dispatch.ops), cat(dispatch.time_us)};
      const std::array values{"Vulkan", texts[0].c_str(), texts[1].c_str(), texts[2].c_str()};
      const int64_t start_us = std::chrono::duration_cast<std::chrono::microseconds>(began - origin_).count();
      const std::unique_ptr<void, decltype(ProfilingApi::release_event)> event(
          get<void*>(profiling_api().create_event, ProfilingApi::kKernelEvent, static_cast<int32_t>(gpu::process_id()),
                     kGpuThread, dispatch.kernel.c_str(), start_us, static_cast<int64_t>(dispatch.time_us),
                     kKeys.data(), values.data(), values.size()),
          profiling_api().release_event);
      const void* added = event.get();
      check(profiling_api().add_events(container, &added, 1));
    }
  }

  std::shared_ptr<runtime::DispatchLog> log_;
  std::shared_ptr<runtime::DispatchLog::Entries> entries_;
  Clock::time_point origin_;  ///< Of the trace.
};

}  // namespace

ProfilerCallbacks* make_profiler(std::shared_ptr<runtime::DispatchLog> log) { return new Profiler(std::move(log)); }

}  // namespace ortvk::provider
