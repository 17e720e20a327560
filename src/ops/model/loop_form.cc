#include "ops/model/loop_form.h"

#include <algorithm>

#include "ops/model/sequences.h"

namespace ortvk::ops {
namespace {

/// How a body's output becomes the rows of a pile, and the pile an output of the node.
struct PileForm {
  int64_t axis = 0;
  bool is_new_axis = true;
  bool reversed = false;
  std::optional<Shape> empty;  ///< The output of no turns. Absent for a sequence, whose join leaves it out.
  DType type = DType::kF32;
};

Value scalar(ir::Graph& graph, const Expr& element, size_t rank = 0) {
  return map({graph, element.type(), Shape(rank, 1)}, [&](const Index&) { return element; });
}

size_t rank_of(const ValueInfo& value) { return value.shape ? value.shape->size() : 0; }

/// Reads what is common to both, given the node's attributes for its scan outputs.
std::vector<PileForm> read_piles(Attributes& attributes, const LoopForm& form, const Ints& axes,
                                 const Ints& directions) {
  const std::vector<ValueInfo>& results = form.body->outputs;
  if (attributes.output_count() != form.carried + form.piles) decline("the body has the wrong number of outputs");
  if (axes.size() > form.piles || directions.size() > form.piles) decline("an attribute has too many entries");
  std::vector<PileForm> piles;
  for (size_t i = 0; i < form.piles; ++i) {
    const ValueInfo& result = results[results.size() - form.piles + i];
    if (!result.type || !kAnyType.contains(*result.type)) decline("'", result.name, "' is of an unsupported type");
    Shape empty{0};
    for (const Dimension& each : result.shape.value_or(std::vector<Dimension>())) {
      empty.emplace_back(std::max<int64_t>(each.size, 0));
    }
    piles.push_back(
        {i < axes.size() ? axes[i] : 0, true, i < directions.size() && directions[i] != 0, empty, *result.type});
  }
  return piles;
}

void add_rows(Outputs& outputs, std::span<const Value> results, const std::vector<PileForm>& piles) {
  for (size_t i = 0; i < piles.size(); ++i) {
    const Value& x = results[results.size() - piles.size() + i];
    outputs.push_back(piles[i].is_new_axis ? reshape(x, ir::joined(Shape{1}, x.shape()))
                                           : move_axis(x, normalize_axis(piles[i].axis, x.rank()), 0));
  }
}

Lowering finish_piles(const std::vector<PileForm>& piles) {
  return [piles](Call& call) -> Outputs {
    std::vector<Value> outputs = call.inputs();
    for (size_t i = 0; i < piles.size(); ++i) {
      const PileForm& pile = piles[i];
      Value& x = outputs[outputs.size() - piles.size() + i];
      if (x.rank() == 0) {
        const Expr zero = cast(0, arithmetic_type(pile.type));
        x = map({call.graph(), pile.type, pile.empty.value_or(Shape())}, [&](const Index&) { return zero; });
        if (x.rank() <= 1) continue;
      } else if (pile.reversed) {
        x = map(like(x), [&](const Index& index) { return x.at(with(index, 0, x.extent(0) - 1 - index[0])); });
      }
      x = move_axis(x, 0, normalize_axis(pile.axis, x.rank()));
    }
    return outputs;
  };
}

/// The node's inputs before `first` are left out.
LoopForm read_scan_from(Attributes& attributes, size_t first) {
  LoopForm form{.body = attributes.required<std::shared_ptr<const Subgraph>>("body")};
  const Subgraph& body = *form.body;
  const auto scanned = attributes.required<int64_t>("num_scan_inputs");
  if (scanned < 1 || scanned > std::ssize(body.inputs)) decline("num_scan_inputs does not fit the body");
  form.scanned = static_cast<size_t>(scanned);
  form.carried = body.inputs.size() - form.scanned;
  if (body.outputs.size() < form.carried) decline("the body lacks some outputs");
  form.piles = body.outputs.size() - form.carried;
  for (size_t i = 0; i <= body.inputs.size(); ++i) {
    if (attributes.has_input(first + i) != (i < body.inputs.size())) decline("the body has the wrong number of inputs");
  }
  const std::vector<PileForm> piles =
      read_piles(attributes, form, attributes.ints("scan_output_axes"), attributes.ints("scan_output_directions"));
  Ints axes = attributes.ints("scan_input_axes");
  Ints directions = attributes.ints("scan_input_directions");
  axes.resize(form.scanned);
  directions.resize(form.scanned);

  form.start = [axes, first, carried = form.carried](Call& call) {
    const Size length = call.input(first + carried).extent(axes.front());
    for (size_t i = 1; i < axes.size(); ++i) {
      const Size own = call.input(first + carried + i).extent(axes[i]);
      if (own != length) fail("the scanned inputs have the lengths ", length, " and ", own);
    }
    Outputs outputs = scalar(call.graph(), value_of(length));
    for (size_t i = 0; i < carried; ++i) outputs.push_back(call.input(first + i));
    return outputs;
  };
  form.enter = [axes, directions](Call& call) -> Outputs {
    std::vector<Value> inputs = call.inputs();
    const Size turn = to_size(inputs.front().only());
    inputs.erase(inputs.begin());
    for (size_t i = 0; i < axes.size(); ++i) {
      Value& slice = inputs[inputs.size() - axes.size() + i];
      const Value x = move_axis(slice, normalize_axis(axes[i], slice.rank()), 0);
      const Index place{directions[i] != 0 ? x.extent(0) - 1 - turn : turn};
      slice = map(like(x, part(x.shape(), 1)), [&](const Index& index) { return x.at(ir::joined(place, index)); });
    }
    return inputs;
  };
  form.leave = [piles](Call& call) {
    const std::vector<Value> results = call.inputs();
    Outputs outputs = scalar(call.graph(), ir::boolean(true));
    outputs.insert(outputs.end(), results.begin(), results.end() - std::ssize(piles));
    add_rows(outputs, results, piles);
    return outputs;
  };
  form.finish = finish_piles(piles);
  return form;
}

/// Version 8 has a batch axis before all others, and so is a Scan over the batch whose body is a later version's Scan.
LoopForm read_batched_scan(Attributes& attributes) {
  if (attributes.has_input(0)) decline("sequence_lens is not supported");
  const auto body = attributes.required<std::shared_ptr<const Subgraph>>("body");
  Node inner{.name = attributes.node().name,
             .op_type = "Scan",
             .since_version = 9,
             .inputs = body->inputs,
             .outputs = body->outputs};
  inner.attributes = {{"body", body},
                      {"num_scan_inputs", attributes.required<int64_t>("num_scan_inputs")},
                      {"scan_input_directions", attributes.ints("directions")}};
  Attributes inner_attributes(inner);
  const size_t carried = read_scan_from(inner_attributes, 0).carried;
  for (size_t i = 0; i < inner.outputs.size(); ++i) {
    ValueInfo& output = inner.outputs[i];
    output.name = cat("result ", i);
    if (i >= carried && output.shape) output.shape->insert(output.shape->begin(), Dimension());
  }

  Node outer = attributes.node();
  outer.attributes = {{"body", std::make_shared<const Subgraph>(
                                   Subgraph{.inputs = inner.inputs, .outputs = inner.outputs, .nodes = {inner}})},
                      {"num_scan_inputs", static_cast<int64_t>(inner.inputs.size())}};
  Attributes outer_attributes(outer);
  return read_scan_from(outer_attributes, 1);
}

}  // namespace

LoopForm read_loop(Attributes& attributes) {
  LoopForm form{.body = attributes.required<std::shared_ptr<const Subgraph>>("body"), .first_carried = 2};
  const Subgraph& body = *form.body;
  if (body.inputs.size() < 2 || body.outputs.size() + 1 < body.inputs.size()) decline("the body lacks some values");
  form.carried = body.inputs.size() - 2;
  form.piles = body.outputs.size() - 1 - form.carried;
  for (size_t i = 2; i <= body.inputs.size(); ++i) {
    if (attributes.has_input(i) != (i < body.inputs.size())) decline("the body has the wrong number of inputs");
  }
  std::vector<PileForm> piles = read_piles(attributes, form, {}, {});
  const Ints axes = attributes.ints(kSequenceAxes);
  const Ints new_axes = attributes.ints(kSequenceNewAxes);
  if (axes.size() > piles.size() || new_axes.size() != axes.size()) decline("its sequences are not described");
  for (size_t i = 0; i < axes.size(); ++i) {
    PileForm& pile = piles[piles.size() - axes.size() + i];
    pile = {.axis = axes[i], .is_new_axis = new_axes[i] != 0, .type = pile.type};
  }

  form.start = [carried = form.carried](Call& call) {
    const std::optional<Value> limit = call.optional_input(0);
    const std::optional<Value> condition = call.optional_input(1);
    const Expr most = limit ? limit->only() : value_of(Size(INT64_MAX));
    Outputs outputs = scalar(call.graph(), condition ? select(condition->only(), most, 0) : most);
    for (size_t i = 0; i < carried; ++i) outputs.push_back(call.input(2 + i));
    return outputs;
  };
  form.enter = [turn_rank = rank_of(body.inputs[0]), condition_rank = rank_of(body.inputs[1])](Call& call) -> Outputs {
    std::vector<Value> inputs = call.inputs();
    inputs.front() = reshape(inputs.front(), Shape(turn_rank, 1));
    inputs.insert(inputs.begin() + 1, scalar(call.graph(), ir::boolean(true), condition_rank));
    return inputs;
  };
  form.leave = [piles](Call& call) {
    const std::vector<Value> results = call.inputs();
    Outputs outputs(results.begin(), results.end() - std::ssize(piles));
    add_rows(outputs, results, piles);
    return outputs;
  };
  form.finish = finish_piles(piles);
  return form;
}

LoopForm read_scan(Attributes& attributes) {
  return attributes.version() < 9 ? read_batched_scan(attributes) : read_scan_from(attributes, 0);
}

}  // namespace ortvk::ops
