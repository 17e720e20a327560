#include "provider/control_kernels.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "ops/operator.h"
#include "provider/device_memory.h"
#include "provider/graph_import.h"
#include "provider/graph_view.h"

namespace ortvk::provider {
namespace {

/// Gathers a Loop's scan outputs.
struct LoopHelper : OrtLoopKernelHelper, RuntimeBound {
  explicit LoopHelper(int device) : OrtLoopKernelHelper{}, device_id(device) {
    ort_version_supported = ORT_API_VERSION;
    Release = [](OrtLoopKernelHelper* self) noexcept { delete static_cast<LoopHelper*>(self); };
    ConcatOutput = [](OrtLoopKernelHelper* self, void*, const OrtValue* const* turns, size_t count, void* output,
                      size_t) noexcept {
      return guarded<LoopHelper>(self, [&](auto& helper) { stack_values({turns, count}, helper.device_id, output); });
    };
  }

  int device_id;
};

bool are_tensors(const std::vector<const OrtValueInfo*>& values) {
  return std::ranges::all_of(values, [](const OrtValueInfo* x) { return x == nullptr || import_value(x).type; });
}

}  // namespace

ControlKernels::ControlKernels(std::string provider, int device_id)
    : provider_(std::move(provider)),
      device_id_(device_id),
      registry_(get<OrtKernelRegistry*>(ep_api().CreateKernelRegistry)) {
  add("If", 1, [](void* self, const OrtKernelInfo* info, OrtKernelImpl** kernel) noexcept {
    return guarded<ControlKernels>(self, [&](auto&) { check(ep_api().CreateIfKernel(info, kernel)); });
  });
  add("Loop", 2, [](void* self, const OrtKernelInfo* info, OrtKernelImpl** kernel) noexcept {
    return guarded<ControlKernels>(self, [&](const ControlKernels& kernels) {
      auto helper = std::make_unique<LoopHelper>(kernels.device_id_);
      check(ep_api().CreateLoopKernel(info, helper.get(), kernel));
      std::ignore = helper.release();  // The kernel owns it now.
    });
  });
}

/// The runtime reads the first `host_inputs` itself: the trip count and the condition.
void ControlKernels::add(const char* op_type, size_t host_inputs, OrtKernelCreateFunc create) {
  const Owned<OrtKernelDefBuilder> builder{get<OrtKernelDefBuilder*>(ep_api().CreateKernelDefBuilder)};
  check(ep_api().KernelDefBuilder_SetOperatorType(builder.get(), op_type));
  check(ep_api().KernelDefBuilder_SetDomain(builder.get(), ""));
  check(ep_api().KernelDefBuilder_SetSinceVersion(builder.get(), 1, ops::kNewestOpset));
  check(ep_api().KernelDefBuilder_SetExecutionProvider(builder.get(), provider_.c_str()));
  for (size_t i = 0; i < host_inputs; ++i) {
    check(ep_api().KernelDefBuilder_SetInputMemType(builder.get(), i, OrtMemTypeCPUInput));
  }
  const Owned<OrtKernelDef> definition{get<OrtKernelDef*>(ep_api().KernelDefBuilder_Build, builder.get())};
  check(ep_api().KernelRegistry_AddKernel(registry_.get(), definition.get(), create, this));
}

bool ControlKernels::can_run(const OrtNode* node) const {
  const std::string op_type = get<const char*>(api().Node_GetOperatorType, node);
  const std::string domain = get<const char*>(api().Node_GetDomain, node);
  if ((op_type != "Loop" && op_type != "If") || !domain.empty()) return false;
  if (get<int>(api().Node_GetSinceVersion, node) > ops::kNewestOpset) return false;
  const auto is_taken = [&](const OrtGraph* body) {
    return std::ranges::all_of(nodes_of(body), [&](const OrtNode* inner) { return provider_of(inner) == provider_; });
  };
  return are_tensors(values_read_by(node)) && are_tensors(outputs_of(node)) &&
         std::ranges::all_of(bodies_of(node), is_taken);
}

}  // namespace ortvk::provider
