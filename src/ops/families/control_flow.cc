// If, Loop and Scan, whose bodies the model's loader lays out as steps, and the join of a sequence.
#include <memory>

#include "ops/model/loop_form.h"
#include "ops/model/sequences.h"
#include "ops/operator.h"

namespace ortvk::ops {
namespace {

/// The lowering passes on the results of the branch that was taken.
Lowering If(Attributes& attributes) {
  for (const char* name : {"then_branch", "else_branch"}) {
    const auto branch = attributes.required<std::shared_ptr<const Subgraph>>(name);
    if (!branch->inputs.empty()) decline(name, " has inputs");
    if (branch->outputs.size() != attributes.output_count()) decline(name, " has the wrong number of outputs");
  }
  return [](Call& call) -> Outputs { return call.inputs(); };
}

Lowering Loop(Attributes& attributes) { return read_loop(attributes).finish; }
Lowering Scan(Attributes& attributes) { return read_scan(attributes).finish; }

/// As `join_sequences` leaves it.
Lowering ConcatFromSequence(Attributes& attributes) {
  const auto axis = attributes.required<int64_t>("axis");
  const bool is_new_axis = attributes.flag("new_axis");
  const auto from_loops = attributes.required<Ints>(kFromLoops);
  return [=](Call& call) -> Outputs {
    std::vector<Value> parts;
    for (size_t i = 0; i < from_loops.size(); ++i) {
      const Value x = call.input(i);
      if (from_loops[i] == 0 && is_new_axis) {
        parts.push_back(move_axis(reshape(x, ir::joined(Shape{1}, x.shape())), 0, normalize_axis(axis, x.rank() + 1)));
      } else if (from_loops[i] == 0 || x.rank() > 0) {
        parts.push_back(x);
      }
    }
    if (parts.empty()) fail("the sequence is empty");
    return concat(parts, normalize_axis(axis, parts.front().rank()));
  };
}

}  // namespace

std::vector<Operator> control_flow_operators() {
  return {{"If", Since(1), 1, kBool, If},
          {"Loop", Since(1), kVariadic, kAnyType, Loop},
          {"Scan", Since(8), kVariadic, kAnyType, Scan},
          {"ConcatFromSequence", Since(11), kVariadic, kAnyType, ConcatFromSequence}};
}

}  // namespace ortvk::ops
