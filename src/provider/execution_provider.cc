#include "provider/execution_provider.h"

#include <algorithm>
#include <atomic>
#include <functional>
#include <iterator>
#include <map>
#include <numeric>
#include <utility>

#include "gpu/device.h"
#include "ir/error.h"
#include "provider/claims.h"
#include "provider/device_memory.h"
#include "provider/ep_context.h"
#include "provider/graph_import.h"
#include "provider/graph_view.h"
#include "provider/options.h"
#include "provider/profiler.h"
#include "runtime/executable.h"
#include "runtime/run/run_scope.h"

namespace ortvk::provider {
namespace {

void fuse(OrtEpGraphSupportInfo* support, const std::vector<const OrtNode*>& nodes, bool keeps_constants = false) {
  OrtNodeFusionOptions options{};
  options.ort_version_supported = ORT_API_VERSION;
  options.drop_constant_initializers = !keeps_constants;
  check(ep_api().EpGraphSupportInfo_AddNodesToFuse(support, nodes.data(), nodes.size(), &options));
}

bool is_set(const std::map<std::string, std::string>& config, const std::string& key) {
  const auto found = config.find(key);
  return found != config.end() && found->second == "1";
}

/// The value lists devices. Any will do, as the runtime refuses "gpu" for a provider that has no allocator.
bool asks_to_shrink(const OrtRunOptions* options) {
  if (options == nullptr) return false;
  const char* devices = api().GetRunConfigEntry(options, "memory.enable_memory_arena_shrinkage");
  return devices != nullptr && *devices != '\0';
}

/// The runtime does not say, but that format drops the graph's name, which ONNX requires.
bool may_be_in_ort_format(const OrtGraph* graph) { return *get<const char*>(api().Graph_GetName, graph) == '\0'; }

}  // namespace

/// A compiled partition, as the runtime calls it.
class ExecutionProvider::FusedNode : public OrtNodeComputeInfo, public RuntimeBound {
 public:
  /// `arguments` says which of the runtime's inputs the subgraph's are. Any others are constants.
  FusedNode(ExecutionProvider& owner, const runtime::Context& context, ops::Subgraph& subgraph,
            std::vector<size_t> arguments)
      : OrtNodeComputeInfo{},
        owner_(owner),
        name_(subgraph.name),
        arguments_(std::move(arguments)),
        in_body_(owner.in_body_),
        latest_counts_(subgraph.outputs.size()) {
    for (ops::Node& node : subgraph.nodes) {
      for (const std::string& name : owner.branches_.expand(node)) owner.branches_.take(name);
    }
    if (owner.provisional_) {
      owner.branches_.keep(std::move(subgraph));
    } else {
      executable_.emplace(context, subgraph);
    }
    ort_version_supported = ORT_API_VERSION;
    // States are created when partitioning is over, which nothing else announces.
    CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext*, void** state) noexcept {
      *state = nullptr;
      return with_status<FusedNode>(self, [&](FusedNode& node) { node.finish_loading(); });
    };
    Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) noexcept {
      return with_status<FusedNode>(self, [&](FusedNode& node) { node.compute(context); });
    };
    ReleaseState = [](OrtNodeComputeInfo*, void*) noexcept {};
  }

 private:
  void finish_loading() {
    if (!executable_) {
      executable_.emplace(owner_.context_, owner_.branches_.take(name_));
      owner_.context_.report->write();
    }
    owner_.warn_of_fallback();
  }

  void compute(OrtKernelContext* context) {
    const gpu::Device& device = *owner_.context_.device;
    std::vector<runtime::Tensor> inputs(arguments_.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      inputs[i] =
          to_tensor(get<const OrtValue*>(api().KernelContext_GetInput, context, arguments_[i]), device, Access::kRead);
    }
    executable_->run(inputs, [&](size_t index, std::span<const int64_t> shape) {
      // Nothing else need wait between a Loop's turns, and each queued one holds its tensors, scratch memory and
      // recording. The wait comes this late because reading a value back may have made it already.
      if (in_body_ && index == 0) runtime::RunScope::settle();
      const Headroom headroom(in_body_ && has_grown(index, shape) && !owner_.context_.memory->limited());
      const auto* output = get<OrtValue*>(api().KernelContext_GetOutput, context, index, shape.data(), shape.size());
      return to_tensor(output, device, Access::kWrite);
    });
  }

  bool has_grown(size_t output, std::span<const int64_t> shape) {
    const int64_t count = std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
    const int64_t before = latest_counts_[output].exchange(count);
    return before != 0 && count > before;
  }

  ExecutionProvider& owner_;
  std::string name_;
  std::vector<size_t> arguments_;
  bool in_body_;                                     ///< Of a node that the runtime runs, so perhaps many times a run.
  std::vector<std::atomic<int64_t>> latest_counts_;  ///< Of each output's elements.
  std::optional<runtime::Executable> executable_;    ///< Absent while an If may still take the nodes back.
};

ExecutionProvider::ExecutionProvider(std::string name, int device_id, const OrtSessionOptions* session_options,
                                     const OrtLogger& logger)
    : name_(std::move(name)), logger_(logger), context_{gpu::Device::open(device_id)}, supplied_(session_options) {
  set_callbacks();
  auto config =
      to_map(*Owned<OrtKeyValuePairs>(get<OrtKeyValuePairs*>(api().GetSessionOptionsConfigEntries, session_options)));
  if (config.contains(SuppliedInitializers::kFetching)) config.clear();
  fallback_disabled_ = is_set(config, "session.disable_cpu_ep_fallback");
  saves_context_ = is_set(config, "ep.context_enable");
  try {
    context_.options = parse_options(config, name_, gpu::adapters().adapters, device_id);
    context_.traits = context_.device->traits();
    for (const std::string& name : context_.options.masks) gpu::mask(context_.traits, name);
    apply_debug_options(device_id);
    read_notes(context_);
    if (name_ == "VulkanExecutionProvider" && !saves_context_ && context_.device == gpu::Device::open(device_id))
      kernels_.emplace(name_, device_id);
    context_.memory = std::make_shared<runtime::SessionMemory>(context_.device, context_.options.memory_limit);
    context_.report = std::make_shared<runtime::Report>(context_.options.report_path, context_.device, device_id);
    context_.report->write();
    if (context_.options.keep_awake_ms > 0) heartbeat_.emplace(context_.device, context_.cache());
  } catch (const std::exception& error) {
    load_error_ = error.what();
  }
}

/// Faults, the way to reach memory and the length of submissions belong to a device, so they need another one.
void ExecutionProvider::apply_debug_options(int device_id) {
  if (context_.options.debug.fault) {
    context_.device = gpu::Device::open_faulty(device_id, *context_.options.debug.fault, fault_);
  } else if (context_.traits.capabilities.mappable_memory != context_.device->traits().capabilities.mappable_memory ||
             context_.traits.tuning.flops_per_submission != context_.device->traits().tuning.flops_per_submission ||
             context_.traits.tuning.submission_us != context_.device->traits().tuning.submission_us) {
    gpu::Adapter adapter = context_.device->adapter();
    adapter.traits = context_.traits;
    context_.device = std::make_shared<gpu::Device>(adapter);
  }
}

void ExecutionProvider::set_callbacks() {
  set_profiler([](OrtEp* self, ProfilerCallbacks** profiler) noexcept {
    return with_status<ExecutionProvider>(self,
                                          [&](auto& provider) { *profiler = make_profiler(provider.context_.log); });
  });
  GetName = [](const OrtEp* self) noexcept { return static_cast<const ExecutionProvider*>(self)->name_.c_str(); };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
    return with_status<ExecutionProvider>(self, [&](auto& provider) { provider.claim(graph, support); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused_nodes, size_t count,
               OrtNodeComputeInfo** results, OrtNode** context_nodes) noexcept {
    return with_status<ExecutionProvider>(
        self, [&](auto& provider) { provider.compile(graphs, fused_nodes, count, results, context_nodes); });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** nodes, size_t count) noexcept {
    for (size_t i = 0; i < count; ++i) delete static_cast<FusedNode*>(nodes[i]);
  };
  GetKernelRegistry = [](OrtEp* self, const OrtKernelRegistry** registry) noexcept {
    return with_status<ExecutionProvider>(
        self, [&](auto& provider) { *registry = provider.kernels_ ? provider.kernels_->registry() : nullptr; });
  };
  CreateAllocator = [](OrtEp* self, const OrtMemoryInfo* info, OrtAllocator** allocator) noexcept {
    *allocator = nullptr;
    return with_status<ExecutionProvider>(self, [&](auto& provider) {
      if (info != nullptr) *allocator = new Allocator(get<int>(api().MemoryInfoGetId, info), provider.tensors_on_host_);
    });
  };
  OnRunStart = [](OrtEp* self, const OrtRunOptions* options) noexcept {
    return with_status<ExecutionProvider>(self, [&](auto& provider) { provider.start_run(options); });
  };
  // The wait stays when the caller asks for no synchronisation, as it is the only place to raise a shader's error.
  OnRunEnd = [](OrtEp* self, const OrtRunOptions* options, bool) noexcept {
    return with_status<ExecutionProvider>(self, [&](auto& provider) { provider.end_run(options); });
  };
}

void ExecutionProvider::claim(const OrtGraph* graph, OrtEpGraphSupportInfo* support) {
  try {
    if (!load_error_) claim_supported(graph, support);
  } catch (const std::exception& error) {
    load_error_ = error.what();
  }
  if (!load_error_) return;
  // Any node will do to reach Compile.
  const auto nodes = nodes_of(graph);
  const auto free_node = std::ranges::find_if(nodes, [](const OrtNode* node) { return provider_of(node).empty(); });
  if (free_node != nodes.end()) fuse(support, {*free_node});
}

void ExecutionProvider::claim_supported(const OrtGraph* graph, OrtEpGraphSupportInfo* support) {
  Claims claims = claim_nodes(graph, runtime::device_types(context_.traits.capabilities), branches_,
                              kernels_ ? &*kernels_ : nullptr);
  provisional_ = claims.provisional;
  in_body_ = get<const OrtNode*>(api().Graph_GetParentNode, graph) != nullptr;
  if (saves_context_ && !in_body_) captured_weights_ = weights_captured_beside(graph, claims.partitions);
  if (saves_context_ && in_body_) {
    // The runtime saves only the main graph's compiled nodes.
    for (const auto& nodes : std::exchange(claims.partitions, {})) {
      declined_.push_back({get<const char*>(api().Node_GetName, nodes.front()),
                           get<const char*>(api().Node_GetOperatorType, nodes.front()),
                           "a body is saved as it is, and runs on the GPU once the compiled model is loaded"});
    }
  }
  std::erase_if(declined_, [&](const runtime::DeclinedNode& x) { return claims.inner_nodes.contains(x.node); });
  claimed_any_ = claimed_any_ || !claims.partitions.empty();
  declined_.insert(declined_.end(), claims.declined.begin(), claims.declined.end());
  std::erase_if(control_, [&](const runtime::ControlRecord& x) {
    return claims.inner_nodes.contains(x.node) || std::ranges::count(claims.control, x) != 0;
  });
  control_.insert(control_.end(), claims.control.begin(), claims.control.end());

  mixed_ = mixed_ || claims.mixed;
  if (!in_body_) {
    // The runtime puts no copies into such a model, and would hand its CPU nodes our device memory.
    *tensors_on_host_ = mixed_ && may_be_in_ort_format(graph);
    fallback_warning_ = declined_.empty() ? "" : describe_fallback(declined_);
    context_.report->set_declined(std::exchange(declined_, {}));
    context_.report->set_control(control_);
    context_.report->write();
    // Another round may follow, so the warning waits for the end of the load if it can count on seeing that.
    if ((!claimed_any_ || fallback_disabled_) && !claims.declined_function) warn_of_fallback();
  }
  for (const auto& nodes : claims.partitions) fuse(support, nodes, saves_context_);
  for (const OrtNode* node : claims.kernels) check(ep_api().EpGraphSupportInfo_AddSingleNode(support, node));
}

void ExecutionProvider::compile(const OrtGraph* const* graphs, const OrtNode* const* fused_nodes, size_t count,
                                OrtNodeComputeInfo** results, OrtNode** context_nodes) {
  if (load_error_) fail(*load_error_);
  std::vector<std::unique_ptr<FusedNode>> compiled;
  std::vector<Owned<OrtNode>> saved;
  for (size_t i = 0; i < count; ++i) {
    const GraphImporter importer(graphs[i], &supplied_);
    ops::Subgraph subgraph = importer.import_partition(fused_nodes[i]);
    std::vector<ops::ValueInfo> arguments;
    std::vector<size_t> places;
    for (const OrtValueInfo* value : inputs_of(fused_nodes[i])) {
      const bool is_next =
          places.size() < subgraph.inputs.size() && subgraph.inputs[places.size()].name == name_of(value);
      if (is_next) places.push_back(arguments.size());
      arguments.push_back(import_value(value));
    }
    std::ranges::move(std::exchange(captured_weights_, {}), std::back_inserter(arguments));
    runtime::Context context = context_;
    if (is_context_node(nodes_of(graphs[i]).front())) {
      if (saves_context_) fail("the model is compiled already: compile the original again");
      subgraph = open_context_node(subgraph, context);
    }
    if (saves_context_) context.bundle = std::make_shared<gpu::Bundle>();
    if (context.bundle) read_notes(context);
    compiled.push_back(std::make_unique<FusedNode>(*this, context, subgraph, std::move(places)));
    if (saves_context_) saved.emplace_back(make_context_node(std::move(subgraph), std::move(arguments), context));
  }
  context_.report->write();
  for (size_t i = 0; i < count; ++i) results[i] = compiled[i].release();
  for (size_t i = 0; i < saved.size(); ++i) context_nodes[i] = saved[i].release();
}

void ExecutionProvider::read_notes(runtime::Context& context) const {
  const gpu::Adapter& adapter = context.device->adapter();
  context.choices = std::make_shared<gpu::Choices>(load_tuned(adapter, context.cache(), context.traits.tuning));
  context.trust = std::make_shared<runtime::Trust>([this](const std::string& text) { log_warning(logger_, text); });
}

void ExecutionProvider::warn_of_fallback() {
  if (!fallback_warning_.empty()) std::call_once(warned_, [this] { log_warning(logger_, fallback_warning_); });
}

void ExecutionProvider::start_run(const OrtRunOptions* options) {
  // A graph with no node left to claim never reached Compile.
  if (load_error_) fail(*load_error_);
  warn_of_fallback();
  runtime::RunScope::begin(context_.options.spin, context_.memory, terminate_.in(options));
}

void ExecutionProvider::end_run(const OrtRunOptions* options) {
  runtime::RunScope::end();
  if (heartbeat_) heartbeat_->beat_for(std::chrono::milliseconds(context_.options.keep_awake_ms));
  if (!context_.options.keep_scratch) context_.device->trim();
  if (asks_to_shrink(options)) context_.memory->shrink();
  context_.report->count(runtime::Counter::kRuns);
  context_.report->write();
}

}  // namespace ortvk::provider
