// Recurrent layers.
#include <array>

#include "ops/math/linear_algebra.h"
#include "ops/math/quantization.h"
#include "ops/math/recurrent_layer.h"
#include "ops/operator.h"

namespace ortvk::ops {
namespace {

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
