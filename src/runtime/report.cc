#include "runtime/report.h"

#include <algorithm>
#include <fstream>

#include "gpu/adapter/tuning_json.h"
#include "gpu/device.h"
#include "gpu/os.h"
#include "ir/error.h"

namespace ortvk::runtime {
namespace {

using Json = nlohmann::ordered_json;

Json describe(const DispatchRecord& dispatch) {
  const auto per_microsecond = [&](double amount) { return dispatch.time_us > 0 ? amount / dispatch.time_us : 0.0; };
  Json result = {{"kernel", dispatch.kernel},
                 {"nodes", dispatch.nodes},
                 {"ops", dispatch.ops},
                 {"barrier", dispatch.barrier},
                 {"time_us", dispatch.time_us},
                 {"flops", dispatch.flops},
                 {"bytes", dispatch.bytes},
                 {"tflops", per_microsecond(dispatch.flops) / 1e6},
                 {"gbps", per_microsecond(dispatch.bytes) / 1e3}};
  if (const std::optional<Details>& details = dispatch.details) {
    result.update({{"candidates", details->candidates},
                   {"problem", details->problem},
                   {"cost", details->cost ? Json(*details->cost) : Json()},
                   {"value", details->value},
                   {"pipeline", details->pipeline},
                   {"spills", details->spills}});
  }
  return result;
}

Json describe(const ControlRecord& control) {
  return {{"node", control.node},
          {"op", control.op},
          {"on_device", control.on_device},
          {"host_reads", control.host_reads},
          {"device_reads", control.device_reads},
          {"device_writes", control.device_writes},
          {"each_turn", control.each_turn}};
}

Json describe(const std::vector<BoundaryRecord>& tensors) {
  Json described = Json::array();
  for (const auto& [name, type, shape, bytes] : tensors) {
    described.push_back({{"name", name}, {"type", type}, {"shape", shape}, {"bytes", bytes}});
  }
  return described;
}

}  // namespace

Report::Report(std::filesystem::path path, std::shared_ptr<gpu::Device> device, int device_id)
    : path_(std::move(path)), device_(std::move(device)), device_id_(device_id), at_start_(device_counts()) {}

size_t Report::add_subgraph(std::string name, size_t node_count) {
  const std::scoped_lock lock(mutex_);
  subgraphs_.push_back({std::move(name), node_count, {}, {}, {}});
  return subgraphs_.size() - 1;
}

void Report::add_dispatches(size_t subgraph, const std::vector<DispatchRecord>& dispatches, bool are_first) {
  if (!enabled()) return;
  const std::scoped_lock lock(mutex_);
  std::vector<DispatchRecord>& all = subgraphs_.at(subgraph).dispatches;
  if (are_first) all.clear();
  all.insert(all.end(), dispatches.begin(), dispatches.end());
}

void Report::set_boundary(size_t subgraph, std::vector<BoundaryRecord> inputs, std::vector<BoundaryRecord> outputs) {
  const std::scoped_lock lock(mutex_);
  subgraphs_.at(subgraph).inputs = std::move(inputs);
  subgraphs_.at(subgraph).outputs = std::move(outputs);
}

void Report::note_scratch(int64_t bytes, int64_t live_bytes) {
  if (!enabled()) return;
  const std::scoped_lock lock(mutex_);
  scratch_bytes_ = std::max(scratch_bytes_, bytes);
  live_bytes_ = std::max(live_bytes_, live_bytes);
}

void Report::set_declined(std::vector<DeclinedNode> nodes) {
  if (!enabled()) return;
  const std::scoped_lock lock(mutex_);
  declined_ = std::move(nodes);
}

void Report::set_control(std::vector<ControlRecord> nodes) {
  if (!enabled()) return;
  const std::scoped_lock lock(mutex_);
  control_ = std::move(nodes);
}

Report::DeviceCounts Report::device_counts() const {
  const gpu::Counters counters = device_->counters();
  return {counters.pipelines, counters.shader_compiles, counters.submissions, counters.allocations};
}

std::string Report::to_json() const {
  Json declined = Json::array();
  for (const auto& [node, op, reason, reads] : declined_) {
    declined.push_back({{"node", node}, {"op", op}, {"reason", reason}, {"reads", reads}});
  }
  Json control = Json::array();
  for (const ControlRecord& node : control_) control.push_back(describe(node));
  Json subgraphs = Json::array();
  for (const Subgraph& subgraph : subgraphs_) {
    Json dispatches = Json::array();
    for (const DispatchRecord& dispatch : subgraph.dispatches) dispatches.push_back(describe(dispatch));
    subgraphs.push_back({{"name", subgraph.name},
                         {"nodes", subgraph.node_count},
                         {"inputs", describe(subgraph.inputs)},
                         {"outputs", describe(subgraph.outputs)},
                         {"dispatches", std::move(dispatches)}});
  }
  const gpu::Counters now = device_->counters();
  const auto counted = [this](Counter counter) { return counts_[static_cast<size_t>(counter)].load(); };
  const Json report = {
      {"device", {{"id", device_id_}, {"name", device_->adapter().name}}},
      {"declined", std::move(declined)},
      {"control", std::move(control)},
      {"subgraphs", std::move(subgraphs)},
      {"memory",
       {{"weights", weight_bytes_.load()},
        {"scratch", scratch_bytes_},
        {"scratch_live", live_bytes_},
        {"device", now.bytes},
        {"device_process", device_->process_bytes()},
        {"device_peak", now.peak_bytes},
        {"device_used", now.used_bytes}}},
      {"counts",
       {{"runs", counted(Counter::kRuns)},
        {"compiles", counted(Counter::kCompiles)},
        {"plans", counted(Counter::kPlans)},
        {"recordings", counted(Counter::kRecordings)},
        {"pipelines", now.pipelines - at_start_.pipelines},
        {"shaders", now.shader_compiles - at_start_.shaders},
        {"submissions", now.submissions - at_start_.submissions},
        {"allocations", now.allocations - at_start_.allocations}}},
  };
  // Names in a model need not be valid UTF-8.
  return report.dump(1, ' ', true, Json::error_handler_t::replace);
}

void Report::write() const {
  if (!enabled()) return;
  static std::atomic<uint64_t> drafts = 0;
  std::filesystem::path draft = path_;
  draft += cat('.', gpu::process_id(), '.', drafts++, ".tmp");

  const std::scoped_lock lock(mutex_);
  std::ofstream file(gpu::any_length(draft), std::ios::binary);
  file << to_json() << '\n';
  file.close();
  std::error_code error;
  if (file) gpu::replace_file(draft, path_, error);
  if (!file || error) {
    std::filesystem::remove(gpu::any_length(draft), error);
    const std::u8string name = path_.u8string();
    fail("cannot write report_path '", std::string(name.begin(), name.end()),
         "': it must name a file in a writable folder that exists");
  }
}

}  // namespace ortvk::runtime
