#include "ops/math/recurrent_layer.h"

#include <algorithm>
#include <cctype>
#include <string>
#include <utility>

#include "ops/math/functions.h"

namespace ortvk::ops {
namespace {

using Activation = RecurrentAttributes::Activation;

/// The values of `activation_alpha` or `activation_beta`, which the activations that need one take in turn.
class Coefficients {
 public:
  Coefficients(Attributes& attributes, const char* name)
      : values_(attributes.find<std::vector<float>>(name).value_or(std::vector<float>())) {}

  float take(float fallback) { return next_ < values_.size() ? values_[next_++] : fallback; }

 private:
  std::vector<float> values_;
  size_t next_ = 0;
};

Activation read_activation(std::string name, Coefficients& alphas, Coefficients& betas) {
  std::transform(name.begin(), name.end(), name.begin(), [](unsigned char c) { return std::tolower(c); });
  if (name == "sigmoid") return logistic;
  if (name == "tanh") return [](const Expr& x) { return tanh(x); };
  if (name == "relu") return [](const Expr& x) { return maximum(x, 0); };
  if (name == "softsign") return [](const Expr& x) { return x / (1 + abs(x)); };
  if (name == "softplus") return soft_plus;
  if (name == "leakyrelu") return [a = alphas.take(0.01F)](const Expr& x) { return select(x < 0, a * x, x); };
  if (name == "thresholdedrelu") return [a = alphas.take(1)](const Expr& x) { return select(x > a, x, 0); };
  if (name == "elu") return [a = alphas.take(1)](const Expr& x) { return select(x < 0, a * expm1(x), x); };
  if (name == "affine") return [a = alphas.take(1), b = betas.take(0)](const Expr& x) { return a * x + b; };
  if (name == "scaledtanh") return [a = alphas.take(1), b = betas.take(1)](const Expr& x) { return a * tanh(b * x); };
  if (name == "hardsigmoid") {
    return [a = alphas.take(0.2F), b = betas.take(0.5F)](const Expr& x) { return clamp(a * x + b, 0, 1); };
  }
  decline("the activation '", name, "' is unknown");
}

Value time_first(const Value& x, bool batch_first, const char* what) {
  expect_rank(x, 3, 3, what);
  return batch_first ? move_axis(x, 0, 1) : x;
}

}  // namespace

RecurrentAttributes::RecurrentAttributes(Attributes& attributes, const std::vector<std::string>& usual)
    : batch_first(attributes.flag("layout")),
      hidden_size(attributes.find<int64_t>("hidden_size")),
      clip(attributes.find<float>("clip")) {
  const std::string direction = attributes.one_of("direction", {"forward", "reverse", "bidirectional"});
  directions = direction == "bidirectional" ? 2 : 1;
  reverse = direction != "forward";
  if (clip && !(*clip > 0)) decline("'clip' is not positive");

  auto names = attributes.find<std::vector<std::string>>("activations").value_or(std::vector<std::string>());
  const bool given = !names.empty();
  for (size_t i = 0; i < directions && !given; ++i) names.insert(names.end(), usual.begin(), usual.end());
  const size_t count = directions * usual.size();
  // RNN's schema gives two activations by default, even for one direction.
  if (names.size() != count && names.size() != 2 * usual.size()) decline("'activations' needs ", count, " entries");
  Coefficients alphas(attributes, "activation_alpha");
  Coefficients betas(attributes, "activation_beta");
  for (size_t i = 0; i < count; ++i) activations.push_back(read_activation(names[i], alphas, betas));
}

RecurrentLayer::RecurrentLayer(Call& call, const RecurrentAttributes& attributes, int64_t gates, const Size& hidden)
    : call_(call),
      attributes_(attributes),
      gates_(gates),
      x_(time_first(call.input(0), attributes.batch_first, "the input")),
      type_(arithmetic_type(x_.type())),
      shape_{x_.extent(0), 1, attributes.directions, x_.extent(1), attributes.hidden_size.value_or(hidden.fix())},
      axes_(ir::axes_over(shape_)),
      bias_(call.optional_input(3)),
      lengths_(call.optional_input(4)) {
  if (hidden != this->hidden()) fail("the recurrent weight does not suit a 'hidden_size' of ", this->hidden());
  if (bias_) expect_shape(*bias_, {attributes.directions, hidden * 2 * gates}, "the bias");
  if (!lengths_) return;
  expect_shape(*lengths_, {x_.extent(1)}, "'sequence_lens'");
  const Value given = *lengths_;
  lengths_ = map(like(given), [&](const Index& row) {
    const Expr length = given.at(row);
    const Expr fits = (length >= 0) & (length <= cast(value_of(shape_[0]), length.type()));
    return select(call.require(fits, "an entry of 'sequence_lens' is negative or beyond the input's length"), length,
                  0);
  });
}

Size RecurrentLayer::length(const Size& row) const { return lengths_ ? to_size(lengths_->at({row})) : shape_[0]; }

Size RecurrentLayer::mirrored(const Size& step, const Size& direction, const Size& row) const {
  if (!attributes_.reverse) return step;
  const Size backwards = attributes_.directions == 1 ? 1 : direction;
  return step + backwards * (length(row) - 1 - step * 2);
}

Expr RecurrentLayer::ran_last_step() const { return below(axes_[0] - 1, length(axes_[3])); }

void RecurrentLayer::set_projection(const Value& product, int64_t biased_gates) {
  const Size width = hidden() * gates_;
  const Shape shape{shape_[0], shape_[3], shape_[2], width};
  const Value sums = reshape(product, shape);
  projection_ = map({call_.graph(), type_, shape}, [&](const Index& i) {
    if (!bias_) return sums.at(i);
    const Expr recurrent = when(below(i[3], hidden() * biased_gates), bias_->at({i[2], width + i[3]}));
    return sums.at(i) + (bias_->at({i[2], i[3]}) + recurrent);
  });
}

// A row runs on past its length, on zeros. Nothing reads those steps.
Expr RecurrentLayer::projection(int64_t gate) const {
  const Size time = mirrored(axes_[0], direction(), axes_[3]);
  return when(below(axes_[0], length(axes_[3])), projection_->at({time, axes_[3], direction(), column(gate)}));
}

Expr RecurrentLayer::recurrent_bias(int64_t gate) const {
  return bias_ ? bias_->at({direction(), column(gates_ + gate)}) : cast(0, type_);
}

Expr RecurrentLayer::activate(size_t which, const Expr& x) const {
  const auto& all = attributes_.activations;
  const size_t of_last_direction = all.size() - all.size() / attributes_.directions + which;
  return select(equals(direction(), 0), all[which](x), all[of_last_direction](x));
}

Expr RecurrentLayer::gate(size_t which, const Expr& x) const {
  return activate(which, attributes_.clip ? clamp(x, -*attributes_.clip, *attributes_.clip) : x);
}

Expr RecurrentLayer::add_state(size_t input) {
  Expr state = add_temporary();
  ++returned_states_;
  if (const auto given = call_.optional_input(input)) {
    const Value initial = time_first(*given, attributes_.batch_first, "an initial state");
    expect_shape(initial, part(shape_, 2), "an initial state, with its directions first,");
    recurrence_.initial.back() = initial.at(part(axes_, 2));
  }
  return state;
}

Expr RecurrentLayer::add_temporary() {
  recurrence_.initial.push_back(cast(0, type_));
  return ir::local(static_cast<int>(recurrence_.initial.size()) - 1, type_);
}

Expr RecurrentLayer::total(size_t i) const {
  return ir::local(static_cast<int>(recurrence_.initial.size() + i), type_);
}

void RecurrentLayer::add_phase(Reduction reduction, std::vector<Expr> terms, std::vector<Expr> updates,
                               bool over_batch) {
  if (recurrence_.phases.size() == ir::Recurrence::kMostPhases) fail("internal error: a step has too many phases");
  const size_t axis = over_batch ? 3 : 4;
  recurrence_.extents.push_back(shape_[axis]);
  recurrence_.phases.push_back({reduction, axis, std::move(terms), std::move(updates)});
}

Outputs RecurrentLayer::finish() const {
  ir::Graph& graph = call_.graph();
  const int origin = static_cast<int>(graph.origins.size()) - 1;
  const Value history(
      graph,
      graph.add({x_.type(), with(shape_, 1, returned_states_), recurrence_, ir::local(0, type_), origin, {origin}}));

  const Shape state = part(shape_, 2);
  const Value all = map(like(x_, ir::joined(Shape{shape_[0]}, state)), [&](const Index& i) {
    return when(below(i[0], length(i[2])), history.at({mirrored(i[0], i[1], i[2]), 0, i[1], i[2], i[3]}));
  });
  Outputs outputs{attributes_.batch_first ? move_axis(all, 2, 0) : all};
  for (size_t number = 0; number < returned_states_; ++number) {
    const Value last = map(like(x_, state), [&](const Index& i) {
      return when(below(0, length(i[1])), history.at({length(i[1]) - 1, number, i[0], i[1], i[2]}));
    });
    outputs.push_back(attributes_.batch_first ? move_axis(last, 1, 0) : last);
  }
  return outputs;
}

}  // namespace ortvk::ops
