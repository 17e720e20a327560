// Classification losses.

#include "ops/math/statistics.h"
#include "ops/operator.h"

namespace ortvk::ops {
namespace {

class Loss {
 public:
  explicit Loss(Attributes& attributes)
      : reduction_(attributes.one_of("reduction", {"mean", "sum", "none"})),
        ignored_(attributes.find<int64_t>("ignore_index")) {}

  /// `log_probabilities` is [N, classes, ...]. The labels and the classes' weights are the node's inputs 1 and 2.
  Value operator()(Call& call, const Value& log_probabilities) const {
    const Value labels = call.input(1);
    const auto weights = call.optional_input(2);
    const Shape& shape = log_probabilities.shape();
    expect_shape(labels, ir::joined(part(shape, 0, 1), part(shape, 2)), "the tensor of labels");
    if (weights) expect_shape(*weights, {shape[1]}, "the weight");
    const DType real = arithmetic_type(log_probabilities.type());

    // A label's weight times `value` of its class.
    const auto weighted = [&](const Index& i, const std::function<Expr(const Size&)>& value) {
      const Expr label = labels.at(i);
      const auto [number, valid] = call.coordinate(label, shape[1]);
      const Expr counted = ignored_ ? ~equal(cast(label, DType::kI64), *ignored_) : ir::boolean(true);
      return when(counted, when(valid, weights ? weights->at({number}) * value(number) : value(number)));
    };
    const auto loss = [&](const Index& i) {
      return weighted(
          i, [&](const Size& number) { return -log_probabilities.at(ir::joined(Index{i[0], number}, part(i, 1))); });
    };
    if (reduction_ == "none") return map(like(log_probabilities, labels.shape()), loss);

    const Result scalar{call.graph(), real, {}};
    const Value total_weight = reduce(scalar, Reduction::kSum, labels.shape(), [&](const Index&, const Index& i) {
      return weighted(i, [&](const Size&) { return cast(1, real); });
    });
    return reduce(
        like(log_probabilities, {}), Reduction::kSum, labels.shape(),
        [&](const Index&, const Index& i) { return loss(i); },
        [&](const Index&, const Expr& sum) { return reduction_ == "mean" ? sum / total_weight.only() : sum; });
  }

 private:
  std::string reduction_;
  std::optional<int64_t> ignored_;
};

Lowering NegativeLogLikelihoodLoss(Attributes& attributes) {
  return [loss = Loss(attributes)](Call& call) {
    expect_rank(call.input(0), 2, SIZE_MAX, "the input");
    return loss(call, call.input(0));
  };
}

Lowering SoftmaxCrossEntropyLoss(Attributes& attributes) {
  return [loss = Loss(attributes)](Call& call) {
    const Value scores = call.input(0);
    expect_rank(scores, 2, SIZE_MAX, "the tensor of scores");
    const Value log_probabilities = log_softmax(scores, axis_range(scores.rank(), 1, 2));
    return Outputs{loss(call, log_probabilities), log_probabilities};
  };
}

}  // namespace

std::vector<Operator> losses_operators() {
  return {
      {"NegativeLogLikelihoodLoss", Since(12), 3, kReals, NegativeLogLikelihoodLoss},
      {"SoftmaxCrossEntropyLoss", Since(12), 3, kReals, SoftmaxCrossEntropyLoss},
  };
}

}  // namespace ortvk::ops
