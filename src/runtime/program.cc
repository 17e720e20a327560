#include "runtime/program.h"

#include <algorithm>
#include <cstdio>
#include <functional>
#include <numeric>
#include <utility>

#include "ir/rewrite.h"
#include "ir/trace.h"
#include "passes/passes.h"

namespace ortvk::runtime {
namespace {

constexpr size_t kMostPlans = 128;

std::vector<std::vector<size_t>> guards_by_symbol(const std::vector<ir::Expr>& guards, size_t symbol_count) {
  std::vector<std::vector<size_t>> lists(symbol_count);
  for (size_t guard = 0; guard < guards.size(); ++guard) {
    std::vector<bool> used(symbol_count);
    ir::mark_symbols(guards[guard], used);
    for (size_t symbol = 0; symbol < symbol_count; ++symbol) {
      if (used[symbol]) lists[symbol].push_back(guard);
    }
  }
  return lists;
}

/// No guard has been tested yet, so it may be any number. Negative if it overflows.
int64_t position_of(const ir::Size& index, const std::vector<int64_t>& earlier_symbols) {
  if (index.is_constant()) return index.offset();
  try {
    return ir::Evaluator(earlier_symbols).evaluate(index);
  } catch (const Error&) {
    return -1;
  }
}

/// Whether the segment is the whole model, for every input that the runtime lets through.
bool is_only_program(const ops::Model& model, const ops::Entry& entry, const ops::Segment& segment) {
  const auto is_fixed = [&](const ops::SymbolSource& symbol) {
    const auto declared = entry.shapes.find(symbol.slot);
    const auto axis = static_cast<size_t>(symbol.index.offset());
    return symbol.kind == ops::SymbolSource::Kind::kExtent && declared != entry.shapes.end() &&
           axis < declared->second.size() && declared->second[axis].size >= 0;
  };
  const auto has_rank = [](const ops::ValueInfo& input) { return input.shape.has_value(); };
  return entry.step == 0 && !segment.next && std::ranges::all_of(model.inputs, has_rank) &&
         std::ranges::all_of(segment.symbols, is_fixed);
}

passes::Settings pass_settings(const gpu::Traits& traits, const Options& options) {
  const auto& [capabilities, tuning] = traits;
  const bool half_sums = options.half_sums && capabilities.float16;
  return {.tuning = tuning,
          .fusion = options.fusion.value_or(tuning.fusion),
          .half_products = options.half_precision && (capabilities.matrix || half_sums),
          .tf32_products = options.tf32_precision,
          .half_sums = half_sums,
          .matrices = capabilities.matrix.has_value(),
          .byte_dots = capabilities.byte_dots,
          .rounds_activations = !options.debug.exact_activations,
          .paired_weights = capabilities.matrix_order != gpu::MatrixOrder::kUnknown,
          .widest_attention = kernels::widest_attention(capabilities, tuning)};
}

}  // namespace

Program::Program(const Context& context, const ops::Model& model, const ops::Entry& entry,
                 ops::Environment& environment, Weights& weights) {
  const Options& options = context.options;
  ir::Graph graph;
  {
    ir::Trace trace;
    segment_ = ops::lower_segment(model, entry, environment);
    graph = std::exchange(segment_.graph, {});
    passes::optimize(graph, pass_settings(context.traits, options));
    guards_ = trace.guards();
    first_symbols_.assign(trace.values().symbols().begin(), trace.values().symbols().end());
  }
  guards_of_symbol_ = guards_by_symbol(guards_, first_symbols_.size());
  if (is_only_program(model, entry, segment_)) weights.expect_no_other_program();
  weights_ = std::make_shared<const WeightBuffers>(weights.fold(graph));
  if (options.debug.print_graph) {
    std::string text = to_string(graph);
    for (const ir::Expr& guard : guards_) text += cat("guard ", guard, "\n");
    std::fputs(text.c_str(), stderr);
  }
  schedule_ = std::make_shared<Schedule>(std::move(graph), context, segment_.symbols.size());
  context.report->count(Counter::kCompiles);
}

std::optional<ir::Evaluator> Program::admit(ops::Environment& environment) const {
  for (const auto& input : segment_.inputs) {
    if (environment.shape_of(input.slot).size() != input.rank) return std::nullopt;
  }
  std::vector<int64_t> symbols;
  symbols.reserve(segment_.symbols.size());
  for (const auto& [kind, slot, index] : segment_.symbols) {
    const std::span<const int64_t> shape = environment.shape_of(slot);
    if (kind == ops::SymbolSource::Kind::kExtent) {
      symbols.push_back(shape[static_cast<size_t>(index.offset())]);
      if (symbols.back() > ir::kMaxElements) return std::nullopt;
    } else {
      const int64_t count = std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
      const int64_t position = position_of(index, symbols);
      if (position < 0 || position >= count) return std::nullopt;
      symbols.push_back(environment.element(slot, position).integer);
    }
  }
  ir::Evaluator sizes(std::move(symbols));
  try {
    for (size_t symbol = 0; symbol < first_symbols_.size(); ++symbol) {
      if (sizes.symbols()[symbol] == first_symbols_[symbol]) continue;
      for (const size_t guard : guards_of_symbol_[symbol]) {
        if (!sizes.holds(guards_[guard])) return std::nullopt;
      }
    }
  } catch (const Error&) {
    // A size overflowed. Compiling again finds the node to blame.
    return std::nullopt;
  }
  return sizes;
}

std::shared_ptr<Replayer> Program::plan_for(const Context& context, ir::Evaluator& sizes,
                                            std::span<const kernels::Aliasing> ways) {
  const std::vector<bool>& binds = schedule_->key().binds;
  Key key;
  for (size_t i = 0; i < binds.size(); ++i) {
    if (binds[i]) key.push_back(sizes.symbols()[i]);
  }
  for (const kernels::Aliasing way : ways) key.push_back(static_cast<int64_t>(way));
  if (const auto known = plans_.find(key); known != plans_.end()) {
    recent_.splice(recent_.begin(), recent_, known->second);
    return recent_.front().second;
  }
  Plan plan = make_plan(context, *schedule_, segment_.inputs.size(), *weights_, sizes, ways);
  context.report->count(Counter::kPlans);
  context.report->note_scratch(std::accumulate(plan.scratch_bytes.begin(), plan.scratch_bytes.end(), int64_t{0}),
                               plan.live_bytes);
  if (recent_.size() == kMostPlans) {
    plans_.erase(recent_.back().first);
    recent_.pop_back();
  }
  recent_.emplace_front(key, std::make_shared<Replayer>(std::move(plan), schedule_, weights_));
  plans_.emplace(std::move(key), recent_.begin());
  return recent_.front().second;
}

}  // namespace ortvk::runtime
