#include "runtime/dispatch_log.h"

#include <algorithm>
#include <utility>

namespace ortvk::runtime {

std::shared_ptr<DispatchLog::Entries> DispatchLog::listen() {
  auto entries = std::make_shared<Entries>();
  const std::scoped_lock lock(mutex_);
  listeners_.push_back(entries);
  has_listeners_ = true;
  return entries;
}

DispatchLog::Entries DispatchLog::take(const std::shared_ptr<Entries>& entries) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(listeners_, [&](const auto& listener) { return listener.expired() || listener.lock() == entries; });
  has_listeners_ = !listeners_.empty();
  return entries ? std::move(*entries) : Entries();
}

void DispatchLog::add(Clock::time_point queued, std::span<const DispatchRecord> dispatches) {
  const std::scoped_lock lock(mutex_);
  end_ = std::max(end_, queued);
  for (const DispatchRecord& dispatch : dispatches) {
    for (const std::weak_ptr<Entries>& listener : listeners_) {
      if (const auto entries = listener.lock()) entries->push_back({end_, dispatch});
    }
    end_ += std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double, std::micro>(dispatch.time_us));
  }
}

}  // namespace ortvk::runtime
