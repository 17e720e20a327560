// If. The model's loader lays the branches out as steps, and the lowering passes on the results of the one taken.
#include <memory>

#include "ops/operator.h"

namespace ortvk::ops {
namespace {

Lowering If(Attributes& attributes) {
  for (const char* name : {"then_branch", "else_branch"}) {
    const auto branch = attributes.required<std::shared_ptr<const Subgraph>>(name);
    if (!branch->inputs.empty()) decline(name, " has inputs");
    if (branch->outputs.size() != attributes.output_count()) decline(name, " has the wrong number of outputs");
  }
  return [](Call& call) -> Outputs { return call.inputs(); };
}

}  // namespace

std::vector<Operator> control_flow_operators() { return {{"If", Since(1), 1, kBool, If}}; }

}  // namespace ortvk::ops
