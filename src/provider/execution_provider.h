// The provider of one InferenceSession: it claims nodes, compiles them, and brackets each run.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "gpu/queue/heartbeat.h"
#include "provider/control_kernels.h"
#include "provider/fused_branches.h"
#include "provider/newer_api.h"
#include "provider/supplied_initializers.h"
#include "runtime/context.h"

namespace ortvk::provider {

class ExecutionProvider : public ProfiledEp, public RuntimeBound {
 public:
  ExecutionProvider(std::string name, int device_id, const OrtSessionOptions* session_options, const OrtLogger& logger);

 private:
  class FusedNode;

  void set_callbacks();
  void apply_debug_options(int device_id);
  void claim(const OrtGraph* graph, OrtEpGraphSupportInfo* support);
  void claim_supported(const OrtGraph* graph, OrtEpGraphSupportInfo* support);
  void compile(const OrtGraph* const* graphs, const OrtNode* const* fused_nodes, size_t count,
               OrtNodeComputeInfo** results, OrtNode** context_nodes);
  /// Takes the tuning and the verdicts from the context's cache.
  void read_notes(runtime::Context& context) const;
  void warn_of_fallback();
  void start_run(const OrtRunOptions* options);
  void end_run(const OrtRunOptions* options);

  std::string name_;
  const OrtLogger& logger_;
  bool fallback_disabled_ = false;
  std::vector<ops::ValueInfo> captured_weights_;  ///< For the next context node to keep in the model.
  bool saves_context_ = false;                    ///< Whether the runtime is writing an EPContext model.
  runtime::Context context_;
  std::shared_ptr<void> fault_;              ///< Keeps an injected fault armed.
  std::optional<gpu::Heartbeat> heartbeat_;  ///< With `keep_awake`.

  /// Raised from Compile: Python answers an earlier error by moving to the CPU, or never hears of it.
  std::optional<std::string> load_error_;

  SuppliedInitializers supplied_;
  TerminateFlag terminate_;
  std::shared_ptr<bool> tensors_on_host_ = std::make_shared<bool>();  ///< Shared with the session's allocator.
  FusedBranches branches_;
  std::optional<ControlKernels> kernels_;  ///< Absent if the runtime's tensors do not lie on its device.
  // Of the latest claims, which Compile gets next.
  bool provisional_ = false;
  bool in_body_ = false;

  bool claimed_any_ = false;
  bool mixed_ = false;                           ///< Whether any graph's claims were.
  std::vector<runtime::DeclinedNode> declined_;  ///< In the current round of offers, which ends with the main graph.
  std::vector<runtime::ControlRecord> control_;  ///< Of all rounds, since a kernel is offered only once.
  std::string fallback_warning_;                 ///< Of the latest whole round.
  std::once_flag warned_;
};

}  // namespace ortvk::provider
