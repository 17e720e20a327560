#include "kernels/selector.h"

#include <algorithm>
#include <array>

#include "ir/error.h"
#include "kernels/families.h"

namespace ortvk::kernels {
namespace {

constexpr auto kFamilies =
    std::to_array({make_gemv, make_gemm, make_reduce, make_decoding_attention, make_attention, make_rows, make_append,
                   make_scan, make_sort, make_scatter, make_suppress, make_recurrence, make_map});

bool is_named(std::string_view name, std::string_view start) {
  return name == start || (name.starts_with(start) && (name[start.size()] == '.' || name[start.size()] == '/'));
}

}  // namespace

Selector::Selector(const Target& target) : tuning_(target.tuning) {
  for (const auto make : kFamilies) {
    if (auto kernel = make(target)) kernels_.push_back(std::move(kernel));
  }
}

const Candidate& Selector::select(ir::Evaluator& sizes, std::string_view forced) const {
  if (!forced.empty()) {
    for (const Candidate* candidate : taking(sizes)) {
      if (is_named(candidate->name, forced)) return *candidate;
    }
  }
  for (const auto& kernel : kernels_) {
    const std::vector<Bid> bids = kernel->bids(sizes);
    if (bids.empty()) continue;
    return *std::ranges::min(bids, {}, [&](const Bid& bid) { return price(bid.cost, tuning_); }).candidate;
  }
  fail("internal error: no kernel computes a node");
}

std::vector<std::string> Selector::names(ir::Evaluator& sizes) const {
  std::vector<std::string> names;
  for (const Candidate* candidate : taking(sizes)) names.push_back(candidate->name);
  return names;
}

std::vector<const Candidate*> Selector::taking(ir::Evaluator& sizes) const {
  std::vector<const Candidate*> found;
  for (const auto& kernel : kernels_) {
    for (const Candidate& candidate : kernel->candidates()) {
      if (!candidate.takes || candidate.takes(sizes)) found.push_back(&candidate);
    }
  }
  return found;
}

}  // namespace ortvk::kernels
