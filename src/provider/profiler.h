// Puts each dispatch into the trace that the runtime's `enable_profiling` writes.
#pragma once

#include <memory>

#include "provider/newer_api.h"
#include "runtime/dispatch_log.h"

namespace ortvk::provider {

/// Its `release` deletes it.
ProfilerCallbacks* make_profiler(std::shared_ptr<runtime::DispatchLog> log);

}  // namespace ortvk::provider
