#include "runtime/executable.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <set>
#include <utility>

#include "ops/operator.h"
#include "runtime/memory/input_mirrors.h"
#include "runtime/run/boundary.h"
#include "runtime/run/run_scope.h"

namespace ortvk::runtime {
namespace {

/// Beyond one for each segment.
constexpr size_t kMostPrograms = 256;

/// The inputs without their data, if all their shapes are fixed.
std::optional<std::vector<Tensor>> fixed_inputs(const ops::Model& model) {
  std::vector<Tensor> inputs;
  for (const ops::ValueInfo& input : model.inputs) {
    if (!input.shape || !input.type) return std::nullopt;
    Tensor& tensor = inputs.emplace_back(Tensor{.type = *input.type});
    for (const ops::Dimension& dimension : *input.shape) {
      if (dimension.size < 0) return std::nullopt;
      tensor.shape.push_back(dimension.size);
    }
  }
  return inputs;
}

BoundaryRecord describe(const std::string& name, const Tensor& tensor) {
  return {name, cat(tensor.type), {tensor.shape.begin(), tensor.shape.end()}, bytes_of(tensor)};
}

int64_t weight_bytes(const ops::Subgraph& subgraph) {
  int64_t bytes = 0;
  for (const ops::Initializer& weight : subgraph.initializers) bytes += bytes_of({weight.type, weight.shape});
  return bytes;
}

std::string in_mebibytes(int64_t bytes) {
  constexpr int64_t kMebibyte = 1 << 20;
  return cat(bytes / kMebibyte, '.', bytes % kMebibyte * 10 / kMebibyte, " MiB");
}

}  // namespace

class Executable::State {
 public:
  State(Context context, const ops::Subgraph& subgraph)
      : context_(std::move(context)),
        weights_(context_),
        model_(ops::load_model(subgraph, [&](const ops::Initializer& weight) { return weights_.add(weight); })),
        first_entry_(ops::first_entry(model_)),
        first_key_(first_entry_.key()),
        number_(context_.report->add_subgraph(subgraph.name, subgraph.nodes.size())) {
    for (const ops::ValueInfo& output : subgraph.outputs) output_names_.push_back(output.name);
  }

  [[nodiscard]] const Context& context() const { return context_; }

  void compile_ahead() {
    const auto inputs = fixed_inputs(model_);
    if (!inputs) return;
    Frame frame(context_, weights_, *inputs);
    try {
      Bound bound = bind(first_entry_, first_key_, frame);
      plan_for(bound, std::vector(bound.program->aliases().size(), kernels::Aliasing::kApart));
    } catch (const NoData&) {
      return;  // A shape depends on an input's elements, which the first run brings.
    } catch (const gpu::OutOfMemory&) {
      throw;
    } catch (const Error&) {
      return;  // The subgraph may be a branch that is never taken. If it is run, the error comes again.
    }
  }

  /// A run that also tells the report which tensors enter and leave.
  void run_reported(std::span<const Tensor> inputs, const OutputAllocator& allocate) {
    std::vector<BoundaryRecord> entering;
    std::vector<BoundaryRecord> leaving;
    for (size_t i = 0; i < inputs.size(); ++i) entering.push_back(describe(model_.inputs[i].name, inputs[i]));
    run(inputs, [&](size_t i, std::span<const int64_t> shape) {
      Tensor output = allocate(i, shape);
      leaving.push_back(describe(output_names_[i], output));
      return output;
    });
    context_.report->set_boundary(number_, std::move(entering), std::move(leaving));
  }

  void run(std::span<const Tensor> inputs, const OutputAllocator& allocate) {
    std::vector<Tensor> mirrored;
    if (!input_mirrors_.empty()) {
      mirrored.assign(inputs.begin(), inputs.end());
      input_mirrors_.attach(*context_.memory, mirrored);
      inputs = mirrored;
    }
    Frame frame(context_, weights_, inputs, runs_++);
    const Replayer::ProfileSink profile = profile_sink();
    Bound bound = bind(first_entry_, first_key_, frame);
    size_t latest_step = 0;
    while (const std::optional<ops::Entry>& next = bound.program->segment().next) {
      const ops::Segment& segment = bound.program->segment();
      const ir::Graph& graph = bound.program->graph();
      std::vector<Tensor> outputs;
      run_segment(bound, frame, profile, [&](size_t i, std::span<const int64_t> shape) {
        return outputs.emplace_back(frame.allocate(segment.outputs[i], graph[graph.outputs[i].value].type, shape));
      });
      frame.take_over(segment, std::move(outputs), bound.sizes);
      const bool has_looped = next->step <= std::exchange(latest_step, next->step);
      bound = bind(*next, next->key(), frame);
      if (!has_looped || !bound.program->segment().next) continue;
      // Each queued turn holds its tensors, scratch memory and recording.
      RunScope::settle();
      RunScope::stop_if_terminated();
    }
    run_segment(bound, frame, profile, allocate);
  }

 private:
  struct Compiled {
    std::shared_ptr<Program> program;
    std::atomic<uint64_t> last_use = 0;

    explicit Compiled(std::shared_ptr<Program> compiled) : program(std::move(compiled)) {}
  };
  struct Bound {
    std::shared_ptr<Program> program;
    ir::Evaluator sizes;
  };

  static uint64_t last_use_of(const std::shared_ptr<Compiled>& compiled) { return compiled->last_use; }

  Bound bind(const ops::Entry& entry, const ir::Hash& key, Frame& frame) {
    // Admitting may wait for a value from the device, which must not hold up other runs.
    const std::vector<std::shared_ptr<Compiled>> tried = programs_for(key);
    for (const auto& compiled : tried) {
      if (auto sizes = compiled->program->admit(frame)) return use(*compiled, *std::move(sizes));
    }
    const std::scoped_lock lock(mutex_);
    for (const auto& compiled : programs_[key]) {
      if (std::ranges::count(tried, compiled) != 0) continue;
      if (auto sizes = compiled->program->admit(frame)) return use(*compiled, *std::move(sizes));
    }
    const auto compiled =
        std::make_shared<Compiled>(std::make_shared<Program>(context_, model_, entry, frame, weights_));
    auto sizes = compiled->program->admit(frame);
    if (!sizes) fail("internal error: a program does not admit the run that it was compiled for");
    Bound bound = use(*compiled, *std::move(sizes));
    programs_[key].push_back(compiled);
    segment_starts_.insert(entry.step);
    if (++program_count_ > kMostPrograms + segment_starts_.size()) forget_stalest_program();
    return bound;
  }

  Bound use(Compiled& compiled, ir::Evaluator sizes) {
    compiled.last_use = ++clock_;
    return {compiled.program, std::move(sizes)};
  }

  /// A copy of the list, which starts with the one that was used last.
  std::vector<std::shared_ptr<Compiled>> programs_for(const ir::Hash& key) {
    const std::scoped_lock lock(mutex_);
    std::vector<std::shared_ptr<Compiled>> programs = programs_[key];
    if (!programs.empty()) std::iter_swap(programs.begin(), std::ranges::max_element(programs, {}, last_use_of));
    return programs;
  }

  void forget_stalest_program() {
    std::erase_if(programs_, [](const auto& entry) { return entry.second.empty(); });
    const auto stalest = [](auto& entry) { return std::ranges::min_element(entry.second, {}, last_use_of); };
    auto& entry = *std::ranges::min_element(programs_, {}, [&](auto& each) { return last_use_of(*stalest(each)); });
    entry.second.erase(stalest(entry));
    --program_count_;
  }

  /// Gathers the dispatches of a run's segments, as each finishes.
  [[nodiscard]] Replayer::ProfileSink profile_sink() const {
    if (!context_.report->enabled() && !context_.log->has_listeners()) return {};
    return [report = context_.report, log = context_.log, number = number_, is_first = std::make_shared<bool>(true)](
               DispatchLog::Clock::time_point queued, const std::vector<DispatchRecord>& records) {
      log->add(queued, records);
      report->add_dispatches(number, records, std::exchange(*is_first, false));
    };
  }

  std::shared_ptr<Replayer> plan_for(Bound& bound, std::span<const kernels::Aliasing> ways) {
    const std::scoped_lock lock(mutex_);
    return bound.program->plan_for(context_, bound.sizes, ways);
  }

  void run_segment(Bound& bound, Frame& frame, const Replayer::ProfileSink& profile, const OutputAllocator& allocate) {
    Boundary boundary(context_, *bound.program, frame, bound.sizes, allocate);
    const std::shared_ptr<Replayer> replayer = plan_for(bound, boundary.ways());
    replayer->replay(context_, boundary.place(replayer->plan(), mirrors_), bound.sizes, profile);
    boundary.deliver();
  }

  Context context_;
  std::mutex mutex_;  ///< Protects the weights, the programs and their plans.
  Weights weights_;
  ops::Model model_;
  ops::Entry first_entry_;
  ir::Hash first_key_;
  size_t number_;
  std::vector<std::string> output_names_;
  Mirrors mirrors_{context_.options.keep_mirrors};
  InputMirrors input_mirrors_{model_.inputs, context_.options.mirrored_inputs};
  std::atomic<int64_t> runs_ = 0;
  std::set<size_t> segment_starts_;
  ir::HashMap<std::vector<std::shared_ptr<Compiled>>> programs_;  ///< By their entry's key.
  size_t program_count_ = 0;
  std::atomic<uint64_t> clock_ = 0;
};

ir::TypeSet device_types(const gpu::Capabilities& capabilities) {
  const ir::TypeSet always = ops::kFloats | ops::kIntegers | ops::kBool | ops::kFloat8s | ops::kSubBytes;
  return capabilities.float64 ? always | ir::TypeSet{ir::DType::kF64} : always;
}

Executable::Executable(const Context& context, const ops::Subgraph& subgraph) : weight_bytes_(weight_bytes(subgraph)) {
  if (context.options.debug.keep_blocks) context.device->keep_blocks();
  const int64_t available = context.memory->available_bytes();
  try {
    state_ = std::make_unique<State>(context, subgraph);
    state_->compile_ahead();
  } catch (const gpu::OutOfMemory& error) {
    throw gpu::OutOfMemory(cat(error.what(), " The model's weights alone take ", in_mebibytes(weight_bytes_), ", and ",
                               in_mebibytes(available),
                               " were available to it. Use a smaller model, or weights of fewer bits."));
  }
  // The staging memory of the weights is of no further use.
  state_->context().device->trim();
}

Executable::~Executable() = default;

void Executable::run(std::span<const Tensor> inputs, const OutputAllocator& allocate) const {
  try {
    if (state_->context().report->enabled()) {
      state_->run_reported(inputs, allocate);
    } else {
      state_->run(inputs, allocate);
    }
  } catch (const gpu::OutOfMemory& error) {
    int64_t input_bytes = 0;
    for (const Tensor& input : inputs) input_bytes += bytes_of(input);
    throw gpu::OutOfMemory(cat(error.what(), " The model's weights take ", in_mebibytes(weight_bytes_),
                               ", and this run's inputs ", in_mebibytes(input_bytes),
                               ". Reduce the batch or the size of the inputs. For a language model, reduce "
                               "the cache (max_length, --context or num_blocks), or give the prompt in parts."));
  }
}

}  // namespace ortvk::runtime
