// Selects among the candidates of all the kernels that can compute a node.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/kernel.h"

namespace ortvk::kernels {

/// What has been found out on the device so far.
struct Findings {
  std::function<bool(const std::string& family)> is_wrong;
  std::function<int64_t(const Candidate&)> spills;  ///< 0 until it has been built.
};

struct Selection {
  const Candidate* candidate = nullptr;
  // As its kernel's. None if it was forced.
  std::span<const std::string> needs;
  std::span<const Candidate* const> expected;
};

/// Not thread-safe.
class Selector {
 public:
  explicit Selector(const Target& target) : target_(target) {}

  /// The first that takes the sizes, and has `start` as its name or as the first parts of it.
  [[nodiscard]] std::optional<Selection> find(ir::Evaluator& sizes, std::string_view start);
  /// Of the first kernel that bids and is not wrong, the cheapest bid among those that spill least.
  [[nodiscard]] Selection select(ir::Evaluator& sizes, const Findings& findings);

  /// Of all that take the sizes.
  [[nodiscard]] std::vector<std::string> names(ir::Evaluator& sizes);
  /// Nothing unless it bids with one.
  [[nodiscard]] std::optional<gpu::Cost> cost_of(const Candidate& candidate, ir::Evaluator& sizes);
  /// The same text for all nodes on which the same candidate is likely to be quickest.
  [[nodiscard]] std::string problem(ir::Evaluator& sizes);

 private:
  /// Null past the last. Each is made when it is first asked for.
  const Kernel* kernel(size_t number);

  Target target_;
  std::vector<std::unique_ptr<Kernel>> kernels_;  ///< The most specialised first.
  size_t families_asked_ = 0;
};

}  // namespace ortvk::kernels
