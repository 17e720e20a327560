#include "runtime/planning/schedule.h"

#include <algorithm>
#include <exception>
#include <future>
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

ReadyVariant* write_variant(const kernels::Candidate& candidate, ReadyVariant& ready) {
  ready.variant = candidate.build();
  for (kernels::Dispatch& dispatch : ready.variant.dispatches) {
    dispatch.label = candidate.name + (dispatch.stage.empty() ? "" : " ") + dispatch.stage;
  }
  return &ready;
}

void build_pipelines(const Context& context, std::span<ReadyVariant* const> unbuilt) {
  std::vector<kernels::Dispatch*> dispatches;
  for (ReadyVariant* ready : unbuilt) {
    for (kernels::Dispatch& dispatch : ready->variant.dispatches) dispatches.push_back(&dispatch);
  }
  kernels::share_shaders(dispatches);
  std::vector<gpu::ShaderSource> sources;
  sources.reserve(dispatches.size());
  // Texts are large and seldom needed twice, so they are not kept.
  for (kernels::Dispatch* dispatch : dispatches)
    sources.push_back(source_of(*dispatch, std::exchange(dispatch->text, {})));
  const auto pipelines = context.device->pipelines(sources, context.cache());
  auto next = pipelines.begin();
  for (ReadyVariant* ready : unbuilt) {
    const auto first = std::exchange(next, next + static_cast<std::ptrdiff_t>(ready->variant.dispatches.size()));
    ready->pipelines.assign(first, next);
    for (const auto& pipeline : ready->pipelines) ready->spills = std::max(ready->spills, spills_of(*pipeline));
  }
}

/// Builds the pipelines while other threads check the families. Returns whether all are fit to use.
bool build_and_check(const Context& context, std::span<ReadyVariant* const> unbuilt,
                     const std::set<std::string>& unchecked) {
  std::map<std::string, std::future<Trust::Outcome>> checks;
  for (const std::string& family : unchecked) checks[family] = std::async(Trust::check, std::cref(context), family);
  std::exception_ptr error;
  try {
    if (!unbuilt.empty()) build_pipelines(context, unbuilt);
  } catch (const Error&) {
    error = std::current_exception();
  }
  bool are_right = true;
  for (auto& [family, check] : checks) {
    const Trust::Outcome outcome = check.get();
    context.trust->conclude(context, family, outcome);
    are_right &= outcome.problem.empty();
  }
  // What did not build may belong to a family that is now off.
  if (error && are_right) std::rethrow_exception(error);
  return are_right && std::ranges::all_of(unbuilt, [](const ReadyVariant* ready) { return ready->spills == 0; });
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
      order_(passes::order_with_aliases_last(graph_)),
      aliases_(passes::find_aliases(graph_, order_)),
      key_(graph_, order_, symbol_count) {
  domains_.resize(graph_.size());
  for (const ir::ValueId value : order_) {
    if (!graph_[value].is_computed()) continue;
    entries_.push_back({value, nullptr, {}});
    domains_[static_cast<size_t>(value)] = graph_[value].domain();
  }
}

kernels::Selection Schedule::select(const Context& context, Entry& entry, ir::Evaluator& sizes,
                                    std::string_view forced) {
  kernels::Selector& selector = *entry.selector;
  if (const auto found = forced.empty() ? std::nullopt : selector.find(sizes, forced)) return {found->candidate};
  const kernels::Findings findings{
      .is_wrong = [&](const std::string& family) { return context.trust->verdict(context, family) == false; },
      .spills =
          [&](const kernels::Candidate& candidate) {
            const auto built = entry.variants.find(&candidate);
            return built == entry.variants.end() ? 0 : built->second.spills;
          }};
  if (const gpu::Choices& choices = *context.choices; !choices.empty()) {
    const auto choice = choices.find(selector.problem(sizes));
    const auto found = choice == choices.end() ? std::nullopt : selector.find(sizes, choice->second);
    if (found && std::ranges::none_of(found->needs, findings.is_wrong)) return *found;
  }
  return selector.select(sizes, findings);
}

std::vector<Launch> Schedule::launches(const Context& context, ir::Evaluator& sizes,
                                       std::span<const kernels::Aliasing> ways) {
  const DebugOptions& debug = context.options.debug;
  std::map<ir::ValueId, kernels::Aliasing> given;
  for (size_t i = 0; i < ways.size(); ++i) given[aliases_[i].value] = ways[i];
  while (true) {
    std::vector<Launch> launches;
    launches.reserve(entries_.size());
    std::vector<ReadyVariant*> unbuilt;
    std::vector<std::pair<Entry*, std::span<const kernels::Candidate* const>>> expected;
    std::set<std::string> unchecked;
    for (Entry& entry : entries_) {
      if (count_bytes(graph_, entry.value, sizes, capabilities()) == 0) continue;
      if (!entry.selector) {
        entry.selector = std::make_unique<kernels::Selector>(
            kernels::Target{graph_, entry.value, capabilities(), traits_.tuning, key_.late.contains(entry.value)});
      }
      const bool may_alias = graph_[entry.value].is<ir::Append>();
      const auto [candidate, needs, others] =
          select(context, entry, sizes, may_alias ? kernels::candidate_name(given[entry.value]) : debug.candidate);
      for (const std::string& family : needs) {
        if (!context.trust->verdict(context, family).has_value()) unchecked.insert(family);
      }
      ReadyVariant& ready = entry.variants[candidate];
      if (ready.pipelines.empty()) unbuilt.push_back(write_variant(*candidate, ready));
      if (has_launched_ && !others.empty()) expected.emplace_back(&entry, others);
      launches.push_back({entry.value, &ready});
      if (!debug.list_candidates) continue;
      kernels::Selector& selector = *entry.selector;
      launches.back().details =
          may_alias ? Details{}
                    : Details{selector.names(sizes), selector.problem(sizes), selector.cost_of(*candidate, sizes)};
    }
    // One wait for several pipelines, which compile side by side, is better than one for each.
    if (unbuilt.empty()) expected.clear();
    for (const auto& [entry, others] : expected) {
      for (const kernels::Candidate* other : others) {
        if (!entry->variants.contains(other)) unbuilt.push_back(write_variant(*other, entry->variants[other]));
      }
    }
    if (build_and_check(context, unbuilt, unchecked)) {
      has_launched_ = true;
      return launches;
    }
  }
}

void Schedule::build_sliced(const Context& context, const std::set<const kernels::Dispatch*>& dispatches) {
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
  const auto pipelines = context.device->pipelines(sources, context.cache());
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
