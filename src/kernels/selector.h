// Selects among the candidates of all the kernels that can compute a node.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/kernel.h"

namespace ortvk::kernels {

class Selector {
 public:
  explicit Selector(const Target& target);

  /// The cheapest bid, unless a candidate that takes the sizes has `forced` as its name or as the first parts of it.
  [[nodiscard]] const Candidate& select(ir::Evaluator& sizes, std::string_view forced) const;
  /// Of all that take the sizes.
  [[nodiscard]] std::vector<std::string> names(ir::Evaluator& sizes) const;

 private:
  [[nodiscard]] std::vector<const Candidate*> taking(ir::Evaluator& sizes) const;

  const gpu::Tuning& tuning_;
  std::vector<std::unique_ptr<Kernel>> kernels_;  ///< The most specialised first.
};

}  // namespace ortvk::kernels
