// What RNN, GRU and LSTM share: their attributes, their inputs and outputs, and the way to the recurrence primitive.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "ops/operator.h"

namespace ortvk::ops {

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

}  // namespace ortvk::ops
