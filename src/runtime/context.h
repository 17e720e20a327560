// What all parts of one compiled subgraph work with.
#pragma once

#include <memory>

#include "gpu/device.h"
#include "runtime/options.h"
#include "runtime/report.h"
#include "runtime/scratch_pool.h"
#include "runtime/session_memory.h"

namespace ortvk::runtime {

struct Context {
  std::shared_ptr<gpu::Device> device;
  Options options;
  std::shared_ptr<Report> report;
  std::shared_ptr<SessionMemory> memory;  ///< The source of all tensors, weights and scratch memory.
};

}  // namespace ortvk::runtime
