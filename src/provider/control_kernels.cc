#include "provider/control_kernels.h"

#include <algorithm>
#include <string_view>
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
      return with_status<LoopHelper>(self,
                                     [&](auto& helper) { stack_values({turns, count}, helper.device_id, output); });
    };
  }

  int device_id;
};

/// The inputs that the runtime reads itself come first: a Loop's trip count, and the condition.
size_t host_input_count(std::string_view op_type) { return op_type == "Loop" ? 2 : 1; }

void add_defined(const OrtGraph* body, std::vector<std::string>& names) {
  for (const OrtValueInfo* input : inputs_of(body)) names.push_back(name_of(input));
  for (const OrtNode* node : nodes_of(body)) {
    for (const OrtValueInfo* output : outputs_of(node)) {
      if (output != nullptr) names.push_back(name_of(output));
    }
    for (const OrtGraph* inner : bodies_of(node)) add_defined(inner, names);
  }
}

bool are_tensors(const std::vector<const OrtValueInfo*>& values) {
  return std::ranges::all_of(values, [](const OrtValueInfo* x) { return x == nullptr || import_value(x).type; });
}

}  // namespace

ControlKernels::ControlKernels(std::string provider, int device_id)
    : provider_(std::move(provider)),
      device_id_(device_id),
      registry_(get<OrtKernelRegistry*>(ep_api().CreateKernelRegistry)) {
  add("If", [](void* self, const OrtKernelInfo* info, OrtKernelImpl** kernel) noexcept {
    return with_status<ControlKernels>(self, [&](auto&) { check(ep_api().CreateIfKernel(info, kernel)); });
  });
  add("Loop", [](void* self, const OrtKernelInfo* info, OrtKernelImpl** kernel) noexcept {
    return with_status<ControlKernels>(self, [&](const ControlKernels& kernels) {
      auto helper = std::make_unique<LoopHelper>(kernels.device_id_);
      check(ep_api().CreateLoopKernel(info, helper.get(), kernel));
      std::ignore = helper.release();  // The kernel owns it now.
    });
  });
}

void ControlKernels::add(const char* op_type, OrtKernelCreateFunc create) {
  const Owned<OrtKernelDefBuilder> builder{get<OrtKernelDefBuilder*>(ep_api().CreateKernelDefBuilder)};
  check(ep_api().KernelDefBuilder_SetOperatorType(builder.get(), op_type));
  check(ep_api().KernelDefBuilder_SetDomain(builder.get(), ""));
  check(ep_api().KernelDefBuilder_SetSinceVersion(builder.get(), 1, ops::kNewestOpset));
  check(ep_api().KernelDefBuilder_SetExecutionProvider(builder.get(), provider_.c_str()));
  for (size_t i = 0; i < host_input_count(op_type); ++i) {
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

runtime::ControlRecord describe_control(const OrtNode* node, std::string name, bool on_device) {
  runtime::ControlRecord record{std::move(name), get<const char*>(api().Node_GetOperatorType, node), on_device};
  std::vector<std::string> host_writes;
  const auto divide = [&](const std::vector<const OrtValueInfo*>& values, size_t on_host, auto& host, auto& device) {
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i] == nullptr || is_constant(values[i])) continue;
      (on_device && i >= on_host ? device : host).push_back(name_of(values[i]));
    }
  };
  divide(inputs_of(node), host_input_count(record.op), record.host_reads, record.device_reads);
  for (const OrtGraph* body : bodies_of(node)) {
    // A Loop's body starts with the turn's number and the condition, and its first result is the next condition.
    divide(inputs_of(body), 2, host_writes, record.device_writes);
    divide(outputs_of(body), record.op == "Loop" ? 1 : 0, record.host_reads, record.device_reads);
    if (record.op != "If") add_defined(body, record.each_turn);
  }
  divide(outputs_of(node), 0, host_writes, record.device_writes);
  return record;
}

}  // namespace ortvk::provider
