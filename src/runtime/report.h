// What one session did, gathered for the JSON file that `report_path` names.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "gpu/adapter/tuning.h"

namespace ortvk::gpu {
class Device;
}

namespace ortvk::runtime {

/// What tools need to know of a dispatch. Not a stable interface.
struct Details {
  std::vector<std::string> candidates;  ///< All that could have run.
  std::string problem;                  ///< As `ort-vulkan tune` stores it.
  std::optional<gpu::Cost> cost;
  int value = 0;  ///< The node of primitives that it helps to compute.
  uint64_t pipeline = 0;
  int64_t spills = 0;
};

struct DispatchRecord {
  std::string kernel;
  std::vector<std::string> nodes;  ///< Names of the ONNX nodes that it computes.
  std::vector<std::string> ops;    ///< Their operator types.
  bool barrier = false;            ///< Whether a barrier precedes it.
  double time_us = 0;
  double flops = 0;
  double bytes = 0;
  std::optional<Details> details;  ///< If `debug` asks for them.
};

struct DeclinedNode {
  std::string node;
  std::string op;
  std::string reason;
  std::vector<std::string> reads;  ///< Names of its inputs. What a body captures is read by the nodes in that body.
};

/// A Loop, If or Scan that the runtime runs, and on which side it takes and leaves values that are not constant.
struct ControlRecord {
  std::string node;
  std::string op;
  bool on_device = false;
  std::vector<std::string> host_reads;  ///< Of its inputs and its bodies' outputs.
  std::vector<std::string> device_reads;
  std::vector<std::string> device_writes;  ///< Of its outputs and its bodies' inputs.
  std::vector<std::string> each_turn;      ///< The values that a Loop's or Scan's body defines.

  bool operator==(const ControlRecord&) const = default;
};

/// A tensor that enters or leaves a subgraph.
struct BoundaryRecord {
  std::string name;
  std::string type;
  std::vector<int64_t> shape;
  int64_t bytes = 0;
};

enum class Counter : uint8_t { kRuns, kCompiles, kPlans, kRecordings };

/// Thread-safe. The provider counts `kRuns` and calls `write`.
class Report {
 public:
  /// With an empty path nothing is ever written.
  Report(std::filesystem::path path, std::shared_ptr<gpu::Device> device, int device_id);

  /// False when there is no path, so that nobody need gather dispatch records.
  [[nodiscard]] bool enabled() const { return !path_.empty(); }

  /// Returns the index that `add_dispatches` takes.
  size_t add_subgraph(std::string name, size_t node_count);
  /// A run's first dispatches replace those of the run before.
  void add_dispatches(size_t subgraph, const std::vector<DispatchRecord>& dispatches, bool are_first);
  void set_boundary(size_t subgraph, std::vector<BoundaryRecord> inputs, std::vector<BoundaryRecord> outputs);
  void count(Counter counter) { ++counts_[static_cast<size_t>(counter)]; }
  void add_weight_bytes(int64_t delta) { weight_bytes_ += delta; }
  /// Keeps the maximum of each.
  void note_scratch(int64_t bytes, int64_t live_bytes);
  void set_declined(std::vector<DeclinedNode> nodes);
  void set_control(std::vector<ControlRecord> nodes);

  /// Replaces the file in one step, so that a reader never sees half of it.
  void write() const;

 private:
  struct Subgraph {
    std::string name;
    size_t node_count = 0;
    std::vector<DispatchRecord> dispatches;
    std::vector<BoundaryRecord> inputs;
    std::vector<BoundaryRecord> outputs;
  };
  /// Counts that the device keeps for all of its sessions.
  struct DeviceCounts {
    int64_t pipelines = 0;
    int64_t shaders = 0;
    int64_t submissions = 0;
    int64_t allocations = 0;
  };

  [[nodiscard]] DeviceCounts device_counts() const;
  [[nodiscard]] std::string to_json() const;

  std::filesystem::path path_;
  std::shared_ptr<gpu::Device> device_;
  int device_id_;
  DeviceCounts at_start_;
  std::array<std::atomic<int64_t>, static_cast<size_t>(Counter::kRecordings) + 1> counts_{};
  std::atomic<int64_t> weight_bytes_ = 0;

  mutable std::mutex mutex_;  ///< Protects the members below, and the file.
  int64_t scratch_bytes_ = 0;
  int64_t live_bytes_ = 0;
  std::vector<Subgraph> subgraphs_;
  std::vector<DeclinedNode> declined_;
  std::vector<ControlRecord> control_;
};

}  // namespace ortvk::runtime
