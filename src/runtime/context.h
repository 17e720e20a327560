// What all parts of one compiled subgraph work with.
#pragma once

#include <memory>

#include "gpu/device.h"
#include "runtime/options.h"
#include "runtime/report.h"
#include "runtime/scratch_pool.h"

namespace ortvk::runtime {

struct Context {
  std::shared_ptr<gpu::Device> device;
  Options options;
  std::shared_ptr<Report> report;
  std::shared_ptr<ScratchPool> scratch;
};

}  // namespace ortvk::runtime
