#include "kernels/kernel.h"

#include <algorithm>

#include "ir/error.h"

namespace ortvk::kernels {

std::vector<uint32_t> Dispatch::scalars(ir::Evaluator& sizes, int64_t pass) const {
  std::vector<uint32_t> words;
  words.reserve(2 * wide.size() + narrow.size());
  for (const ir::Expr& parameter : wide) {
    const auto value = static_cast<uint64_t>(sizes.evaluate(parameter).integer);
    words.insert(words.end(), {static_cast<uint32_t>(value), static_cast<uint32_t>(value >> 32U)});
  }
  for (const ir::Expr& parameter : narrow) {
    ir::Scalar value = sizes.evaluate(parameter);
    if (parameter.type() == ir::DType::kF32) value = bitcast(value, ir::DType::kF32, ir::DType::kU32);
    if (parameter.type() == ir::DType::kI64 && value.integer != static_cast<int32_t>(value.integer)) {
      fail("the size or offset ", value.integer, " is beyond the limit of ", ir::kMaxElements);
    }
    words.push_back(static_cast<uint32_t>(value.integer));
  }
  if (!repeats.is(1)) words.push_back(static_cast<uint32_t>(pass));
  return words;
}

std::vector<Bid> Kernel::only(std::string_view name) const {
  const auto found = std::ranges::find(candidates_, name, &Candidate::name);
  if (found == candidates_.end()) fail("internal error: there is no candidate ", name);
  return {{&*found}};
}

std::vector<Bid> Kernel::all_from(std::string_view name) const {
  std::vector<Bid> bids;
  for (const Candidate& candidate : candidates_) {
    if (!bids.empty() || candidate.name == name) bids.push_back({&candidate});
  }
  return bids;
}

}  // namespace ortvk::kernels
