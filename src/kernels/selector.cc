#include "kernels/selector.h"

#include <algorithm>
#include <array>

#include "ir/error.h"
#include "kernels/families.h"

namespace ortvk::kernels {
namespace {

constexpr auto kFamilies = std::to_array({make_direct_gemv,
                                          make_gemv,
                                          make_direct_gemm,
                                          make_staged_gemm,
                                          make_packed_gemm,
                                          make_portable_gemm,
                                          make_reduce,
                                          make_decoding_attention,
                                          make_direct_attention,
                                          make_staged_attention,
                                          make_portable_attention,
                                          make_rows,
                                          make_append,
                                          make_scan,
                                          make_sort,
                                          make_scatter,
                                          make_suppress,
                                          make_recurrence,
                                          make_chunked_delta_rule,
                                          make_delta_rule,
                                          make_map});

bool takes(const Candidate& candidate, ir::Evaluator& sizes) { return !candidate.takes || candidate.takes(sizes); }

bool is_named(std::string_view name, std::string_view start) {
  return name == start || (name.starts_with(start) && (name[start.size()] == '.' || name[start.size()] == '/'));
}

}  // namespace

const Kernel* Selector::kernel(size_t number) {
  while (number >= kernels_.size() && families_asked_ < kFamilies.size()) {
    if (auto made = kFamilies.at(families_asked_++)(target_)) kernels_.push_back(std::move(made));
  }
  return number < kernels_.size() ? kernels_[number].get() : nullptr;
}

std::optional<Selection> Selector::find(ir::Evaluator& sizes, std::string_view start) {
  for (size_t i = 0; const Kernel* each = kernel(i); ++i) {
    for (const Candidate& candidate : each->candidates()) {
      if (is_named(candidate.name, start) && takes(candidate, sizes))
        return Selection{&candidate, each->needs(), each->expected()};
    }
  }
  return std::nullopt;
}

Selection Selector::select(ir::Evaluator& sizes, const Findings& findings) {
  for (size_t i = 0; const Kernel* each = kernel(i); ++i) {
    const std::vector<Bid> bids = each->bids(sizes);
    if (bids.empty() || std::ranges::any_of(each->needs(), findings.is_wrong)) continue;
    const auto rank = [&](const Bid& bid) {
      return std::pair(findings.spills(*bid.candidate), price(bid.cost, target_.tuning));
    };
    const Candidate* best = std::ranges::min(bids, {}, rank).candidate;
    if (findings.spills(*best) == 0 || !each->yields_to_next()) return {best, each->needs(), each->expected()};
  }
  fail("internal error: no kernel computes a node");
}

std::vector<std::string> Selector::names(ir::Evaluator& sizes) {
  std::vector<std::string> names;
  for (size_t i = 0; const Kernel* each = kernel(i); ++i) {
    for (const Candidate& candidate : each->candidates()) {
      if (takes(candidate, sizes) && std::ranges::count(names, candidate.name) == 0) names.push_back(candidate.name);
    }
  }
  return names;
}

std::optional<gpu::Cost> Selector::cost_of(const Candidate& candidate, ir::Evaluator& sizes) {
  for (size_t i = 0; const Kernel* each = kernel(i); ++i) {
    for (const Bid& bid : each->bids(sizes)) {
      if (bid.candidate == &candidate && bid.cost.workgroups > 0) return bid.cost;
    }
  }
  return std::nullopt;
}

std::string Selector::problem(ir::Evaluator& sizes) {
  const ir::Node& node = target_.node();
  const auto text_of = [&](ir::DType type, const ir::Shape& shape) {
    const std::vector<int64_t> extents = sizes.evaluate(shape);
    return cat(' ', type, ir::Shape(extents.begin(), extents.end()));
  };
  // The first kernel that bids stands for the options and the abilities of the device.
  size_t first = 0;
  while (kernel(first)->bids(sizes).empty()) ++first;
  const std::string& name = kernel(first)->candidates().front().name;
  std::string text = name.substr(0, name.find('/')) + text_of(node.type, node.domain()) + " from";
  for (const ir::ValueId operand : node.operands()) {
    text += text_of(target_.graph[operand].type, target_.graph[operand].shape);
  }
  return text;
}

}  // namespace ortvk::kernels
