// What all parts of one session work with.
#pragma once

#include <memory>

#include "gpu/adapter/tuned.h"
#include "gpu/device.h"
#include "gpu/shaders/disk_cache.h"
#include "runtime/dispatch_log.h"
#include "runtime/memory/scratch_pool.h"
#include "runtime/memory/session_memory.h"
#include "runtime/options.h"
#include "runtime/planning/trust.h"
#include "runtime/report.h"

namespace ortvk::runtime {

struct Context {
  std::shared_ptr<gpu::Device> device;
  gpu::Traits traits;  ///< The device's own, less what the options mask.
  Options options;
  std::shared_ptr<Report> report;
  std::shared_ptr<SessionMemory> memory;  ///< The source of all tensors, weights and scratch memory.
  std::shared_ptr<Trust> trust = std::make_shared<Trust>();
  std::shared_ptr<const gpu::Choices> choices = std::make_shared<gpu::Choices>();
  std::shared_ptr<DispatchLog> log = std::make_shared<DispatchLog>();
  std::shared_ptr<gpu::Bundle> bundle;  ///< Of a subgraph that comes from a compiled model, or goes into one.

  [[nodiscard]] gpu::DiskCache cache() const { return {options.cache_dir, bundle}; }
};

}  // namespace ortvk::runtime
