// Mixtures of experts, with float or quantised weights.

#include <array>
#include <limits>

#include "ops/math/codes.h"
#include "ops/math/float8.h"
#include "ops/math/functions.h"
#include "ops/math/ordering.h"
#include "ops/math/routing.h"
#include "ops/math/statistics.h"
#include "ops/operator.h"

namespace ortvk::ops {
namespace {

/// One projection of all experts. The first and third lead into the activation, and the second out of it.
struct Layer {
  Size columns;
  Element weight;  ///< At [expert, column, term].
  std::optional<Value> bias;
};
/// Takes the layer's number and the terms of its sums. Nothing if the node has no such layer.
using Layers = std::function<std::optional<Layer>(size_t number, const Size& depth)>;

class Mixture {
 public:
  explicit Mixture(Attributes& attributes)
      : activation_(
            attributes.one_of("activation_type", {"relu", "relu2", "gelu", "silu", "identity", "swiglu", "geglu"})),
        choices_(attributes.get("k", 1)),
        fusion_(attributes.get("swiglu_fusion", 0)),
        alpha_(attributes.get("activation_alpha", 1.0F)),
        beta_(attributes.get("activation_beta", 0.0F)),
        limit_(attributes.get("swiglu_limit", std::numeric_limits<float>::infinity())),
        limits_after_(attributes.flag("swiglu_limit_after_activation")),
        normalizes_(attributes.flag("normalize_routing_weights")) {
    if (attributes.flag("use_sparse_mixer")) decline("the sparse mixer is not supported");
    if (fusion_ < 0 || fusion_ > 2) decline("swiglu_fusion must be 0, 1 or 2");
  }

  /// The experts' results are mixed by `shares` if there are any, and otherwise by the softmax of the logits.
  [[nodiscard]] Value lower(Call& call, const Layers& layers, const std::optional<Value>& shares = {}) const {
    const Value given = call.input(0);
    const Value logits = call.input(1);
    expect_rank(given, 2, 3, "the input");
    const Size width = given.extent(-1).fix();
    const Value x = reshape(given, {ir::product(part(given.shape(), 0, given.rank() - 1)), width});
    const Size experts = logits.extent(-1).fix();
    expect_shape(logits, {x.extent(0), experts}, "router_probs");
    if (shares) expect_shape(*shares, logits.shape(), "router_weights");
    if (choices_ < 1 || experts < choices_) fail("k is ", choices_, ", and there are ", experts, " experts");
    const Routing routing(logits, choices_);

    const auto project = [&](const Layer& layer, const Size& depth, const Term& operand) {
      if (layer.bias) expect_shape(*layer.bias, {experts, layer.columns}, "an experts' bias");
      return product(
          like(x, ir::joined(routing.rows(), Shape{layer.columns})), {depth}, operand,
          [&](const Index& i, const Index& k) { return layer.weight({routing.expert(i), i[2], k[0]}); },
          [&](const Index& i, const Expr& sum) {
            return layer.bias ? sum + layer.bias->at({routing.expert(i), i[2]}) : sum;
          });
    };
    std::vector<Value> raised;
    for (const size_t number : {0U, 2U}) {
      if (const auto layer = layers(number, width)) {
        raised.push_back(
            project(*layer, width, [&](const Index& i, const Index& k) { return x.at({routing.token(i), k[0]}); }));
      }
    }
    const auto last = layers(1, raised.empty() ? 0 : inner_of(raised));
    if (raised.empty() || !last || last->columns != width) fail("fc2 must give as many features as the input has");
    const Value hidden = activate(raised);
    const Value results =
        project(*last, hidden.extent(2), [&](const Index& i, const Index& k) { return hidden.at({i[0], i[1], k[0]}); });
    const Value weights = weigh(routing.chosen(), logits, shares);
    const Value y = reduce(like(x), Reduction::kSum, {choices_}, [&](const Index& i, const Index& k) {
      return weights.at({i[0], k[0]}) * results.at(ir::joined(routing.row_of(i[0], k[0]), Index{i[1]}));
    });
    return reshape(y, given.shape());
  }

 private:
  /// Whether one layer gives both the gate and what it multiplies.
  [[nodiscard]] bool is_fused(const std::vector<Value>& raised) const {
    return raised.size() == 1 && activation_.ends_with("glu");
  }

  [[nodiscard]] Size inner_of(const std::vector<Value>& raised) const {
    const Size columns = raised.front().extent(2);
    if (is_fused(raised) ? columns % 2 != 0 : raised.back().extent(2) != columns)
      fail("the gate and the linear part differ in width");
    return is_fused(raised) ? columns / 2 : columns;
  }

  [[nodiscard]] Value activate(const std::vector<Value>& raised) const {
    const Value& first = raised.front();
    const Size inner = inner_of(raised);
    return map(like(first, with(first.shape(), 2, inner)), [&](const Index& i) {
      if (!is_fused(raised))
        return raised.size() == 1 ? gate(first.at(i)) : gate(first.at(i)) * linear(raised.back().at(i));
      // Models from before swiglu_fusion are interleaved too.
      const Size place = fusion_ == 2 ? i[2] : i[2] * 2;
      return gate(first.at(with(i, 2, place))) * linear(first.at(with(i, 2, place + (fusion_ == 2 ? inner : 1))));
    });
  }

  [[nodiscard]] Expr gate(const Expr& x) const {
    if (activation_ == "relu") return maximum(x, 0);
    if (activation_ == "relu2") return maximum(x, 0) * maximum(x, 0);
    if (activation_ == "gelu" || activation_ == "geglu") return gelu_by_tanh(x);
    if (activation_ == "silu") return x * logistic(x);
    if (activation_ == "identity") return x;
    const Expr held = limits_after_ ? x : minimum(x, limit_);
    const Expr swished = held * logistic(held * alpha_);
    return limits_after_ ? minimum(swished, limit_) : swished;
  }

  [[nodiscard]] Expr linear(const Expr& x) const {
    return activation_ == "swiglu" ? clamp(x, -limit_, limit_) + beta_ : x;
  }

  /// [tokens, choices], in float32.
  [[nodiscard]] Value weigh(const Value& chosen, const Value& logits, const std::optional<Value>& shares) const {
    const Axes row{false, true};
    const auto of_chosen = [&](const Value& all) {
      return map({all.graph(), DType::kF32, chosen.shape()},
                 [&](const Index& i) { return all.at({i[0], number_at(chosen, i)}); });
    };
    if (!shares)
      return normalizes_ ? softmax(of_chosen(logits), row) : of_chosen(softmax(cast(logits, DType::kF32), row));
    const Value picked = of_chosen(*shares);
    if (!normalizes_) return picked;
    const Value sum = reduce_axes(picked, row, Reduction::kSum);
    return map(like(picked), [&](const Index& i) { return picked.at(i) / sum.at(i); });
  }

  std::string activation_;
  int64_t choices_;
  int64_t fusion_;
  float alpha_;
  float beta_;
  float limit_;
  bool limits_after_;
  bool normalizes_;
};

Lowering MoE(Attributes& attributes) {
  return [mixture = Mixture(attributes)](Call& call) {
    return mixture.lower(call, [&](size_t number, const Size& depth) -> std::optional<Layer> {
      const auto weights = call.optional_input(2 + (2 * number));
      if (!weights) return std::nullopt;
      expect_shape(*weights, {call.input(1).extent(-1), weights->extent(1), depth}, "an experts' weight");
      return Layer{weights->extent(1).fix(), [=](const Index& i) { return weights->at(i); },
                   call.optional_input(3 + (2 * number))};
    });
  };
}

/// Reads QMoE's layers.
class QuantizedLayers {
 public:
  explicit QuantizedLayers(Attributes& attributes)
      : kind_(attributes.one_of("quant_type", {"int", "fp4"})),
        block_(kind_ == "fp4" ? kMxBlock : attributes.get("block_size", 0)) {
    attributes.ignore("accuracy_level");  // It allows less accuracy, which is not used.
    if (attributes.get("block_size", block_) != block_ || block_ < 0) decline("that block_size is not supported");
    if (attributes.get("weights_prepacked", -1) == 1)
      decline("weights that are packed for another provider are not supported");
    const int64_t usual = attributes.get("expert_weight_bits", 4);
    for (size_t i = 0; i < bits_.size(); ++i) {
      const int64_t bits = bits_.at(i) = attributes.get(cat("fc", i + 1, "_expert_weight_bits"), usual);
      if (bits != 4 && (kind_ == "fp4" || (bits != 2 && bits != 8)))
        decline("weights of ", bits, " bits are not supported");
    }
    if (attributes.input_type(2) != DType::kU8) decline("weights must be bytes");
  }

  [[nodiscard]] std::optional<Layer> read(Call& call, size_t number, const Size& depth) const {
    const size_t first = 2 + (3 * number);
    const auto bytes = call.optional_input(first);
    if (!bytes) return std::nullopt;
    const int64_t bits = bits_.at(number);
    const Size experts = call.input(1).extent(-1);
    const Value scales = call.input(first + 1);
    const Size columns = scales.extent(1).fix();
    const Size block = block_ == 0 || scales.rank() == 2 ? max(depth, 1) : block_;
    if (depth % block != 0 || depth * bits % 8 != 0)
      fail("the ", depth, " features do not fill whole blocks and bytes");
    const Shape of_blocks{experts, columns, depth / block};
    expect_shape(scales, part(of_blocks, 0, scales.rank() == 2 ? 2 : 3), "an experts' scale");
    const auto scale = [=, all = reshape(scales, of_blocks)](const Index& i) {
      return decoded(all.at({i[0], i[1], i[2] / block}), scales.type());
    };
    const auto bias = call.optional_input(first + 2);

    if (kind_ == "fp4") {
      // The codes lie along the columns here.
      expect_shape(*bytes, {experts, depth, ceil_div(columns, 2)}, "an experts' weight");
      if (number == 2) fail("MXFP4 has no scale for fc3");
      const Value global = call.input(kGlobalScales + number);
      expect_shape(global, {experts}, "a global scale");
      const auto weight = [=](const Index& i) {
        return level_of(code_at(*bytes, {i[0], i[2], i[1]}, 4), kE2m1) * scale(i) * global.at({i[0]});
      };
      return Layer{columns, weight, bias};
    }
    expect_shape(*bytes, {experts, columns, depth * bits / 8}, "an experts' weight");
    const auto zeros = call.optional_input(kZeros + number);
    const bool by_block = zeros && zeros->rank() == 3;
    if (zeros) {
      expect_shape(*zeros,
                   by_block ? Shape{experts, columns, ceil_div(of_blocks[2] * bits, 8)}
                            : Shape{experts, ceil_div(columns * bits, 8)},
                   "a zero point");
    }
    const auto weight = [=, codes = codes_of(*bytes, {experts * columns, depth * bits / 8}, bits)](const Index& i) {
      const Expr zero =
          zeros ? code_at(*zeros, by_block ? with(i, 2, i[2] / block) : part(i, 0, 2), bits) : Expr(1 << (bits - 1));
      return dequantized(codes({(i[0] * columns) + i[1], i[2]}), zero, scale(i));
    };
    return Layer{columns, weight, bias};
  }

  static constexpr size_t kZeros = 11;
  static constexpr size_t kShares = 14;
  static constexpr size_t kGlobalScales = 15;

 private:
  static constexpr int64_t kMxBlock = 32;
  static constexpr std::array kE2m1{0.0F,  0.5F,  1.0F,  1.5F,  2.0F,  3.0F,  4.0F,  6.0F,
                                    -0.0F, -0.5F, -1.0F, -1.5F, -2.0F, -3.0F, -4.0F, -6.0F};

  std::string kind_;
  int64_t block_;
  std::array<int64_t, 3> bits_{};
};

Lowering QMoE(Attributes& attributes) {
  return [mixture = Mixture(attributes), layers = QuantizedLayers(attributes)](Call& call) {
    return mixture.lower(
        call, [&](size_t number, const Size& depth) { return layers.read(call, number, depth); },
        call.optional_input(QuantizedLayers::kShares));
  };
}

/// Adds a shared expert's result.
Lowering GatedAdd(Attributes& /*attributes*/) {
  return [](Call& call) {
    const Value x = call.input(0);
    expect_rank(x, 1, SIZE_MAX, "X");
    expect_shape(call.input(1), x.shape(), "Y");
    expect_shape(call.input(2), with(x.shape(), x.rank() - 1, 1), "the gate");
    return map(like(x), [&](const Index& i) {
      return x.at(i) + cast(call.input(1).at(i) * call.input(2).broadcast_at(i, x.shape()), x.type());
    });
  };
}

}  // namespace

std::vector<Operator> experts_operators() {
  constexpr ir::Role kRole = ir::Role::kOther;
  return {
      {"GatedAdd", Since(1), 3, kFloats, GatedAdd, kRole, kMicrosoft},
      {"MoE", Since(1), 8, kFloats, MoE, kRole, kMicrosoft},
      {"QMoE", Since(1), 17, kFloats | ir::TypeSet{DType::kF8E8M0}, QMoE, kRole, kMicrosoft},
  };
}

}  // namespace ortvk::ops
