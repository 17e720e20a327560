#include "provider/execution_provider.h"

#include <algorithm>
#include <atomic>
#include <functional>
#include <map>
#include <numeric>
#include <utility>

#include "gpu/device.h"
#include "ir/error.h"
#include "provider/claims.h"
#include "provider/device_memory.h"
#include "provider/graph_import.h"
#include "provider/graph_view.h"
#include "provider/options.h"
#include "runtime/executable.h"
#include "runtime/run/run_scope.h"

namespace ortvk::provider {
namespace {

void fuse(OrtEpGraphSupportInfo* support, const std::vector<const OrtNode*>& nodes) {
  OrtNodeFusionOptions options{};
  options.ort_version_supported = ORT_API_VERSION;
  options.drop_constant_initializers = true;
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
  FusedNode(ExecutionProvider& owner, ops::Subgraph subgraph)
      : OrtNodeComputeInfo{},
        owner_(owner),
        name_(subgraph.name),
        input_count_(subgraph.inputs.size()),
        in_body_(owner.in_body_),
        latest_counts_(subgraph.outputs.size()) {
    for (ops::Node& node : subgraph.nodes) {
      for (const std::string& name : owner.branches_.expand(node)) owner.branches_.take(name);
    }
    if (owner.provisional_) {
      owner.branches_.keep(std::move(subgraph));
    } else {
      load(subgraph);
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
  void load(const ops::Subgraph& subgraph) { executable_.emplace(owner_.context_, subgraph); }

  void finish_loading() {
    if (!executable_) {
      load(owner_.branches_.take(name_));
      owner_.context_.report->write();
    }
    owner_.warn_of_fallback();
  }

  void compute(OrtKernelContext* context) {
    const gpu::Device& device = *owner_.context_.device;
    std::vector<runtime::Tensor> inputs(input_count_);
    for (size_t i = 0; i < input_count_; ++i) {
      inputs[i] = to_tensor(get<const OrtValue*>(api().KernelContext_GetInput, context, i), device, Access::kRead);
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
  size_t input_count_;
  bool in_body_;                                     ///< Of a node that the runtime runs, so perhaps many times a run.
  std::vector<std::atomic<int64_t>> latest_counts_;  ///< Of each output's elements.
  std::optional<runtime::Executable> executable_;    ///< Absent while an If may still take the nodes back.
};

ExecutionProvider::ExecutionProvider(std::string name, int device_id, const OrtSessionOptions* session_options,
                                     const OrtLogger& logger)
    : OrtEp{},
      name_(std::move(name)),
      logger_(logger),
      context_{gpu::Device::open(device_id)},
      supplied_(session_options) {
  set_callbacks();
  auto config =
      to_map(*Owned<OrtKeyValuePairs>(get<OrtKeyValuePairs*>(api().GetSessionOptionsConfigEntries, session_options)));
  if (config.contains(SuppliedInitializers::kFetching)) config.clear();
  fallback_disabled_ = is_set(config, "session.disable_cpu_ep_fallback");
  try {
    context_.options = parse_options(config, name_, gpu::adapters().adapters, device_id);
    context_.traits = context_.device->traits();
    for (const std::string& name : context_.options.masks) gpu::mask(context_.traits, name);
    apply_debug_options(device_id);
    context_.choices = std::make_shared<gpu::Choices>(
        load_tuned(context_.device->adapter(), context_.options.cache_dir, context_.traits.tuning));
    context_.trust = std::make_shared<runtime::Trust>([this](const std::string& text) { log_warning(logger_, text); });
    if (name_ == "VulkanExecutionProvider" && context_.device == gpu::Device::open(device_id))
      kernels_.emplace(name_, device_id);
    context_.memory = std::make_shared<runtime::SessionMemory>(context_.device, context_.options.memory_limit);
    context_.report = std::make_shared<runtime::Report>(context_.options.report_path, context_.device, device_id);
    context_.report->write();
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
  ort_version_supported = ORT_API_VERSION;
  GetName = [](const OrtEp* self) noexcept { return static_cast<const ExecutionProvider*>(self)->name_.c_str(); };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
    return with_status<ExecutionProvider>(self, [&](auto& provider) { provider.claim(graph, support); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused_nodes, size_t count,
               OrtNodeComputeInfo** results, OrtNode**) noexcept {
    return with_status<ExecutionProvider>(
        self, [&](auto& provider) { provider.compile(graphs, fused_nodes, count, results); });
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
  const Claims claims = claim_nodes(graph, runtime::device_types(context_.traits.capabilities), branches_,
                                    kernels_ ? &*kernels_ : nullptr);
  provisional_ = claims.provisional;
  in_body_ = get<const OrtNode*>(api().Graph_GetParentNode, graph) != nullptr;
  std::erase_if(declined_,
                [&](const runtime::DeclinedNode& x) { return x.op == "If" && claims.inner_ifs.contains(x.node); });
  claimed_any_ = claimed_any_ || !claims.partitions.empty();
  declined_.insert(declined_.end(), claims.declined.begin(), claims.declined.end());
  std::erase_if(control_, [&](const runtime::ControlRecord& x) {
    return (x.op == "If" && claims.inner_ifs.contains(x.node)) || std::ranges::count(claims.control, x) != 0;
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
  for (const auto& nodes : claims.partitions) fuse(support, nodes);
  for (const OrtNode* node : claims.kernels) check(ep_api().EpGraphSupportInfo_AddSingleNode(support, node));
}

void ExecutionProvider::compile(const OrtGraph* const* graphs, const OrtNode* const* fused_nodes, size_t count,
                                OrtNodeComputeInfo** results) {
  if (load_error_) fail(*load_error_);
  std::vector<std::unique_ptr<FusedNode>> compiled;
  for (size_t i = 0; i < count; ++i) {
    const GraphImporter importer(graphs[i], &supplied_);
    compiled.push_back(std::make_unique<FusedNode>(*this, importer.import_partition(fused_nodes[i])));
  }
  context_.report->write();
  for (size_t i = 0; i < count; ++i) results[i] = compiled[i].release();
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
  if (!context_.options.keep_scratch) context_.device->trim();
  if (asks_to_shrink(options)) context_.memory->shrink();
  context_.report->count(runtime::Counter::kRuns);
  context_.report->write();
}

}  // namespace ortvk::provider
