// Recurrent layers.
#include <algorithm>
#include <array>
#include <cctype>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ops/math/functions.h"
#include "ops/math/linear_algebra.h"
#include "ops/math/quantization.h"
#include "ops/operator.h"

namespace ortvk::ops {
namespace {

struct RecurrentAttributes {
  using Activation = std::function<Expr(const Expr&)>;

  /// `usual` names one direction's default activations.
  RecurrentAttributes(Attributes& attributes, const std::vector<std::string>& usual);

  size_t directions = 1;
  bool reverse = false;  ///< Whether the last direction runs backwards.
  bool batch_first = false;
  std::optional<int64_t> hidden_size;
  std::optional<float> clip;
  std::vector<Activation> activations;  ///< Those of the first direction, then those of the second.
};

/// One node while it is lowered. Its expressions give one element of a state, [directions, batch, hidden], at one step.
/// Steps count in the order in which they run, whatever the direction.
class RecurrentLayer {
 public:
  /// `hidden` is what the weights say the hidden size is.
  RecurrentLayer(Call& call, const RecurrentAttributes& attributes, int64_t gates, const Size& hidden);

  /// Input 0 as [time, batch, features].
  [[nodiscard]] const Value& sequence() const { return x_; }
  [[nodiscard]] const Size& hidden() const { return shape_[4]; }
  [[nodiscard]] const Size& direction() const { return axes_[2]; }
  /// The element's place among the features of all gates.
  [[nodiscard]] Size column(int64_t gate) const { return hidden() * gate + axes_[4]; }
  /// The summed axis of the next phase, if that runs over the hidden features.
  [[nodiscard]] Size feature() const { return Size::axis(shape_.size() + recurrence_.phases.size(), hidden()); }
  /// Whether the row's sequence reaches the step before this one.
  [[nodiscard]] Expr ran_last_step() const;

  /// Takes the inputs times their weights, [time, batch, directions * gates * hidden], and adds the biases. The
  /// recurrent bias of the gates from `biased_gates` on is left to the caller.
  void set_projection(const Value& product, int64_t biased_gates);
  [[nodiscard]] Expr projection(int64_t gate) const;
  [[nodiscard]] Expr recurrent_bias(int64_t gate) const;

  /// Applies the direction's activation number `which`.
  [[nodiscard]] Expr activate(size_t which, const Expr& x) const;
  /// The same after clipping.
  [[nodiscard]] Expr gate(size_t which, const Expr& x) const;

  /// Adds a state that starts as an optional input, and that the node returns. These come first.
  Expr add_state(size_t input);
  /// Adds a state that only carries a value from one phase to the next.
  Expr add_temporary();
  /// The total of a phase's term number `i`, once all states have been added.
  [[nodiscard]] Expr total(size_t i) const;
  void add_phase(Reduction reduction, std::vector<Expr> terms, std::vector<Expr> updates, bool over_batch = false);

  /// Every step's first state, then the last value of each returned state.
  [[nodiscard]] Outputs finish() const;

 private:
  [[nodiscard]] Size length(const Size& row) const;
  /// The time at which a step is taken, and equally the step that is taken at a time.
  [[nodiscard]] Size mirrored(const Size& step, const Size& direction, const Size& row) const;

  Call& call_;
  const RecurrentAttributes& attributes_;
  int64_t gates_;
  Value x_;
  DType type_;  ///< Of the states.
  Shape shape_;
  Index axes_;
  std::optional<Value> bias_;
  std::optional<Value> lengths_;
  std::optional<Value> projection_;
  size_t returned_states_ = 0;
  ir::Recurrence recurrence_;
};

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

/// The orders of the gates in the weights.
enum GruGate : uint8_t { kUpdate, kReset, kCandidate, kGruGates };
enum LstmGate : uint8_t { kInput, kOutput, kForget, kCell, kLstmGates };

/// A layer whose weights are floats, [directions, gates * hidden, features], with its projection set.
RecurrentLayer float_layer(Call& call, const RecurrentAttributes& attributes, int64_t gates, int64_t biased_gates) {
  const Value w = call.input(1);
  const Value r = call.input(2);
  expect_rank(r, 3, 3, "the recurrent weight");
  RecurrentLayer layer(call, attributes, gates, r.extent(2));
  const Size columns = layer.hidden() * gates;
  expect_shape(r, {attributes.directions, columns, layer.hidden()}, "the recurrent weight");
  expect_shape(w, {attributes.directions, columns, layer.sequence().extent(2)}, "the input weight");
  const Value stacked = reshape(w, {columns * attributes.directions, w.extent(2)});
  layer.set_projection(matmul(layer.sequence(), transpose(stacked, {1, 0})), biased_gates);
  return layer;
}

Expr recurrent_weight(Call& call, const RecurrentLayer& layer, int64_t gate) {
  return call.input(2).at({layer.direction(), layer.column(gate), layer.feature()});
}

Lowering Rnn(Attributes& attributes) {
  return [common = RecurrentAttributes(attributes, {"Tanh"})](Call& call) {
    RecurrentLayer layer = float_layer(call, common, 1, 1);
    const Expr h = layer.add_state(5);
    layer.add_phase(Reduction::kSum, {h * recurrent_weight(call, layer, 0)},
                    {layer.gate(0, layer.projection(0) + layer.total(0))});
    return layer.finish();
  };
}

Lowering Gru(Attributes& attributes) {
  return [common = RecurrentAttributes(attributes, {"Sigmoid", "Tanh"}),
          linear_first = attributes.flag("linear_before_reset")](Call& call) {
    RecurrentLayer layer = float_layer(call, common, kGruGates, linear_first ? kCandidate : kGruGates);
    const Expr h = layer.add_state(5);
    const auto weight = [&](GruGate gate) { return recurrent_weight(call, layer, gate); };
    const auto opening = [&](GruGate gate) { return layer.gate(0, layer.projection(gate) + layer.total(gate)); };
    const auto next = [&](const Expr& update, const Expr& recurrent) {
      return (1 - update) * layer.gate(1, layer.projection(kCandidate) + recurrent) + update * h;
    };
    if (linear_first) {
      const Expr recurrent = opening(kReset) * (layer.total(kCandidate) + layer.recurrent_bias(kCandidate));
      layer.add_phase(Reduction::kSum, {h * weight(kUpdate), h * weight(kReset), h * weight(kCandidate)},
                      {next(opening(kUpdate), recurrent)});
    } else {
      const Expr update = layer.add_temporary();
      const Expr reset_h = layer.add_temporary();
      layer.add_phase(Reduction::kSum, {h * weight(kUpdate), h * weight(kReset)},
                      {h, opening(kUpdate), opening(kReset) * h});
      layer.add_phase(Reduction::kSum, {reset_h * weight(kCandidate)}, {next(update, layer.total(0))});
    }
    return layer.finish();
  };
}

struct LstmAttributes {
  explicit LstmAttributes(Attributes& attributes)
      : common(attributes, {"Sigmoid", "Tanh", "Tanh"}), coupled(attributes.flag("input_forget")) {}

  RecurrentAttributes common;
  bool coupled;
};

/// The new hidden and cell states. `recurrent` gives the old hidden state times a gate's weights.
std::vector<Expr> lstm_step(Call& call, const LstmAttributes& attributes, const RecurrentLayer& layer, const Expr& cell,
                            const std::function<Expr(LstmGate)>& recurrent) {
  const auto peepholes = call.optional_input(7);
  if (peepholes) expect_shape(*peepholes, {attributes.common.directions, layer.hidden() * 3}, "the peepholes' weight");
  const auto sum = [&](LstmGate gate) { return layer.projection(gate) + recurrent(gate); };
  const auto opening = [&](LstmGate gate, const Expr& seen) {
    return layer.gate(
        0, peepholes ? sum(gate) + seen * peepholes->at({layer.direction(), layer.column(gate)}) : sum(gate));
  };
  const Expr input = opening(kInput, cell);
  const Expr forget = attributes.coupled ? 1 - input : opening(kForget, cell);
  const Expr next_cell = forget * cell + input * layer.gate(1, sum(kCell));
  return {opening(kOutput, next_cell) * layer.activate(2, next_cell), next_cell};
}

constexpr std::array kAllLstmGates{kInput, kOutput, kForget, kCell};

Lowering Lstm(Attributes& attributes) {
  return [lstm = LstmAttributes(attributes)](Call& call) {
    RecurrentLayer layer = float_layer(call, lstm.common, kLstmGates, kLstmGates);
    const Expr h = layer.add_state(5);
    const Expr cell = layer.add_state(6);
    std::vector<Expr> terms;
    for (const LstmGate gate : kAllLstmGates) terms.push_back(h * recurrent_weight(call, layer, gate));
    layer.add_phase(Reduction::kSum, terms,
                    lstm_step(call, lstm, layer, cell, [&](LstmGate gate) { return layer.total(gate); }));
    return layer.finish();
  };
}

/// A weight of DynamicQuantizeLSTM, which must have `shape`: [directions, features, gates * hidden].
Quantized quantized_weight(Call& call, size_t input, size_t scale_input, const Shape& shape) {
  expect_shape(call.input(input), shape, input == 1 ? "the input weight" : "the recurrent weight");
  const auto parameter = [&](const Value& x) {
    expect_shape(x, x.rank() == 1 ? Shape{shape[0]} : Shape{shape[0], shape[2]}, "a weight's scale or zero point");
    return reshape(x, {shape[0], 1, x.rank() == 1 ? 1 : shape[2]});
  };
  return {call.input(input), parameter(call.input(scale_input)), parameter(call.input(scale_input + 1))};
}

Lowering DynamicQuantizeLstm(Attributes& attributes) {
  return [lstm = LstmAttributes(attributes)](Call& call) {
    expect_rank(call.input(2), 3, 3, "the recurrent weight");
    RecurrentLayer layer(call, lstm.common, kLstmGates, call.input(2).extent(1));
    const Value x = layer.sequence();
    const Size directions = lstm.common.directions;
    const Size columns = layer.hidden() * int64_t{kLstmGates};
    const Quantized w = quantized_weight(call, 1, 8, {directions, x.extent(2), columns});
    const Quantized r = quantized_weight(call, 2, 10, {directions, layer.hidden(), columns});
    const Value rows = reshape(x, {x.extent(0) * x.extent(1), x.extent(2)});
    const Value product = scaled_matmul(quantize_dynamically(rows), w, std::nullopt, DType::kF32);
    layer.set_projection(move_axis(product, 0, 1), kLstmGates);

    // Each step quantises the hidden state of a whole direction. Two phases find its range: along the rows, then
    // across.
    const Expr h = layer.add_state(5);
    const Expr cell = layer.add_state(6);
    const Expr low = layer.add_temporary();
    const Expr high = layer.add_temporary();
    const auto reach = [&](size_t i) { return select(layer.ran_last_step(), maximum(layer.total(i), 0), 0); };
    layer.add_phase(Reduction::kMax, {-h, h}, {h, cell, -reach(0), reach(1)});
    const ByteRange range(-layer.total(0), layer.total(1));
    layer.add_phase(Reduction::kMax, {-low, high}, {h, cell, range.scale, range.zero_point}, true);

    const Expr& scale = low;
    const Expr& zero_point = high;
    const Expr level = cast(quantize(h, scale, zero_point, DType::kU8), DType::kF32) - zero_point;
    std::vector<Expr> terms;
    for (const LstmGate gate : kAllLstmGates) {
      const Index at{layer.direction(), layer.feature(), layer.column(gate)};
      terms.push_back(level * dequantize(r.values.at(at), 1, r.zero_point->at(at)));
    }
    layer.add_phase(Reduction::kSum, terms, lstm_step(call, lstm, layer, cell, [&](LstmGate gate) {
                      return layer.total(gate) * (scale * r.scale.at({layer.direction(), 0, layer.column(gate)}));
                    }));
    return layer.finish();
  };
}

}  // namespace

std::vector<Operator> recurrent_operators() {
  return {
      {"DynamicQuantizeLSTM", Since(1), 12, {DType::kF32}, DynamicQuantizeLstm, ir::Role::kOther, kMicrosoft},
      {"GRU", Since(7), 6, kReals, Gru},
      {"LSTM", Since(7), 8, kReals, Lstm},
      {"RNN", Since(7), 6, kReals, Rnn},
  };
}

}  // namespace ortvk::ops
