#include "runtime/planning/schedule.h"

#include <algorithm>
#include <utility>

#include "ir/error.h"
#include "ir/rewrite.h"
#include "kernels/literals.h"

namespace ortvk::runtime {
namespace {

[[noreturn]] void refuse(const ir::Graph& graph, const ir::Node& node, ir::Evaluator& sizes, const std::string& limit) {
  const std::vector<int64_t> extents = sizes.evaluate(node.shape);
  const std::string owner =
      node.origin < 0 ? "an input or weight" : cat("node '", graph.origins[static_cast<size_t>(node.origin)].name, "'");
  fail(owner, " has a tensor of ", node.type, ir::Shape(extents.begin(), extents.end()), ", and the limit is ", limit);
}

void mark_shape(const ir::Shape& shape, std::vector<bool>& symbols) {
  for (const ir::Size& extent : shape) ir::mark_symbols(value_of(extent), symbols);
}

/// Marks all that the node's shaders may take as parameters.
void mark_work(const ir::Graph& graph, const ir::Node& node, std::vector<bool>& symbols) {
  mark_shape(node.domain(), symbols);
  if (const auto* append = std::get_if<ir::Append>(&node.op)) mark_shape({append->count}, symbols);
  for (const ir::Expr* expr : node.expressions()) ir::mark_symbols(*expr, symbols);
  for (const ir::ValueId operand : node.operands()) mark_shape(graph[operand].shape, symbols);
}

}  // namespace

int64_t count_elements(const ir::Graph& graph, ir::ValueId value, ir::Evaluator& sizes) {
  const ir::Node& node = graph[value];
  int64_t count = 1;
  for (const ir::Size& extent : node.shape) {
    count =
        std::min(count * std::clamp<int64_t>(sizes.evaluate(extent), 0, ir::kMaxElements + 1), ir::kMaxElements + 1);
  }
  if (count > ir::kMaxElements) refuse(graph, node, sizes, cat(ir::kMaxElements, " elements"));
  return count;
}

int64_t count_bytes(const ir::Graph& graph, ir::ValueId value, ir::Evaluator& sizes,
                    const gpu::Capabilities& capabilities) {
  const int64_t bytes = byte_size(graph[value].type, count_elements(graph, value, sizes));
  if (bytes > capabilities.max_allocation) {
    refuse(graph, graph[value], sizes,
           cat(capabilities.max_allocation, " bytes, the most that one buffer of this device holds"));
  }
  return bytes;
}

Schedule::Schedule(ir::Graph graph, const Context& context, size_t symbol_count)
    : graph_(std::move(graph)),
      traits_(context.traits),
      debug_(context.options.debug),
      cache_dir_(context.options.cache_dir),
      order_(passes::order_with_aliases_last(graph_)),
      aliases_(passes::find_aliases(graph_, order_)),
      key_(graph_, order_, symbol_count) {
  for (const ir::ValueId value : order_) {
    if (graph_[value].is_computed()) entries_.push_back({value, nullptr, {}});
  }
}

std::vector<Launch> Schedule::launches(ir::Evaluator& sizes, std::span<const kernels::Aliasing> ways,
                                       gpu::Device& device) {
  std::map<ir::ValueId, kernels::Aliasing> given;
  for (size_t i = 0; i < ways.size(); ++i) given[aliases_[i].value] = ways[i];
  std::vector<Launch> launches;
  std::vector<ReadyVariant*> unbuilt;
  std::vector<kernels::Dispatch*> dispatches;
  for (Entry& entry : entries_) {
    if (count_bytes(graph_, entry.value, sizes, capabilities()) == 0) continue;
    if (!entry.selector) {
      entry.selector = std::make_unique<kernels::Selector>(
          kernels::Target{graph_, entry.value, capabilities(), traits_.tuning, key_.late.contains(entry.value)});
    }
    const bool may_alias = graph_[entry.value].is<ir::Append>();
    const kernels::Candidate& candidate =
        entry.selector->select(sizes, may_alias ? kernels::candidate_name(given[entry.value]) : debug_.candidate);
    ReadyVariant& ready = entry.variants[&candidate];
    if (ready.pipelines.empty()) {
      ready.variant = candidate.build();
      for (kernels::Dispatch& dispatch : ready.variant.dispatches) {
        dispatch.label = candidate.name + (dispatch.stage.empty() ? "" : " ") + dispatch.stage;
        dispatches.push_back(&dispatch);
      }
      unbuilt.push_back(&ready);
    }
    launches.push_back({entry.value, &ready});
    if (debug_.list_candidates && !may_alias) launches.back().candidates = entry.selector->names(sizes);
  }
  if (dispatches.empty()) return launches;
  kernels::share_shaders(dispatches);
  std::vector<gpu::ShaderSource> sources;
  sources.reserve(dispatches.size());
  // Texts are large and seldom needed twice, so they are not kept.
  for (kernels::Dispatch* dispatch : dispatches)
    sources.push_back(source_of(*dispatch, std::exchange(dispatch->text, {})));
  const auto pipelines = device.pipelines(sources, cache_dir_);
  auto next = pipelines.begin();
  for (ReadyVariant* ready : unbuilt) {
    const auto first = std::exchange(next, next + static_cast<std::ptrdiff_t>(ready->variant.dispatches.size()));
    ready->pipelines.assign(first, next);
  }
  return launches;
}

void Schedule::build_sliced(const std::set<const kernels::Dispatch*>& dispatches, gpu::Device& device) {
  std::vector<const kernels::Dispatch*> missing;
  std::vector<gpu::ShaderSource> sources;
  for (const Entry& entry : entries_) {
    for (const auto& [candidate, ready] : entry.variants) {
      for (size_t i = 0; i < ready.variant.dispatches.size(); ++i) {
        const kernels::Dispatch* dispatch = &ready.variant.dispatches[i];
        if (!dispatches.contains(dispatch) || sliced_.contains(dispatch)) continue;
        missing.push_back(dispatch);
        sources.push_back(sliced_source_of(*dispatch, candidate->build().dispatches[i].text));
      }
    }
  }
  const auto pipelines = device.pipelines(sources, cache_dir_);
  for (size_t i = 0; i < missing.size(); ++i) sliced_[missing[i]] = pipelines[i];
}

PlanKey::PlanKey(const ir::Graph& graph, std::span<const ir::ValueId> order, size_t symbol_count)
    : binds(symbol_count) {
  std::vector<ir::ValueId> sums;
  for (const ir::ValueId value : order) {
    const ir::Node& node = graph[value];
    if (const auto* reduce = std::get_if<ir::Reduce>(&node.op); reduce != nullptr && reduce->may_be_late) {
      sums.push_back(value);
      mark_shape(node.shape, binds);
    } else if (node.is_computed()) {
      mark_work(graph, node, binds);
    }
  }
  for (const auto& output : graph.outputs) mark_shape(output.shape, binds);
  for (const ir::ValueId value : sums) {
    std::vector<bool> with_own = binds;
    mark_work(graph, graph[value], with_own);
    if (with_own != binds) late.insert(value);
  }
}

}  // namespace ortvk::runtime
