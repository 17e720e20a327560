// What all parts of one compiled subgraph work with.
#pragma once

#include <memory>

#include "gpu/device.h"
#include "runtime/memory/scratch_pool.h"
#include "runtime/memory/session_memory.h"
#include "runtime/options.h"
#include "runtime/report.h"

namespace ortvk::runtime {

struct Context {
  std::shared_ptr<gpu::Device> device;
  gpu::Traits traits;  ///< The device's own, less what the options mask.
  Options options;
  std::shared_ptr<Report> report;
  std::shared_ptr<SessionMemory> memory;  ///< The source of all tensors, weights and scratch memory.
};

}  // namespace ortvk::runtime
