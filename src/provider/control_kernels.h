// The runtime's own Loop and If, registered as kernels of this provider so that their tensors stay on the device.
//
// A Loop is not compiled as an If is, because only the runtime can see `RunOptions.terminate` and stop an endless one.
#pragma once

#include <memory>
#include <string>

#include "provider/ort.h"
#include "runtime/report.h"

namespace ortvk::provider {

/// Must outlive the kernels.
class ControlKernels : public RuntimeBound {
 public:
  ControlKernels(std::string provider, int device_id);

  [[nodiscard]] const OrtKernelRegistry* registry() const { return registry_.get(); }

  /// Whether the node is a Loop or an If over plain tensors, whose bodies this provider has taken whole.
  [[nodiscard]] bool can_run(const OrtNode* node) const;

 private:
  void add(const char* op_type, OrtKernelCreateFunc create);

  std::string provider_;
  int device_id_;
  Owned<OrtKernelRegistry> registry_;
};

/// For a node with bodies, which is either one of these kernels or left to the CPU provider.
runtime::ControlRecord describe_control(const OrtNode* node, std::string name, bool on_device);

}  // namespace ortvk::provider
