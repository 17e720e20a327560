// Linear attention, which keeps a state of fixed size in place of a cache.

#include <algorithm>
#include <cmath>

#include "ops/math/attention.h"
#include "ops/math/functions.h"
#include "ops/math/ordering.h"
#include "ops/math/statistics.h"
#include "ops/operator.h"

namespace ortvk::ops {
namespace {

constexpr int64_t kMostFeatures = 1024;

struct Rule {
  explicit Rule(Attributes& attributes) : scale(attributes.get("scale", 0.0F)) {
    attributes.ignore("chunk_size");  // A hint for other kernels.
    const std::string name = attributes.one_of("update_rule", {"gated_delta", "linear", "gated", "delta"});
    decays = name.starts_with("gated");
    retrieves = name.ends_with("delta");
  }

  float scale;
  bool decays = false;
  bool retrieves = false;
};

/// Each head of the state has one or more query heads. Neighbouring heads may also share one query head, or one key
/// head.
struct Layer {
  ir::Graph& graph;
  Size batch;
  Size steps;
  int64_t heads = 1;
  int64_t query_heads = 1;
  int64_t key_heads = 1;
  int64_t features = 0;
  int64_t value_features = 0;
  // At [batch, step, head, feature].
  Element query;
  Element key;
  Element value;
  Element log_decay;
  Element rate;
  /// At [batch, head, feature, value feature]. Empty for zeros.
  Element initial;
  bool half = false;
};

struct Results {
  Element output;  ///< As a query.
  Element state;   ///< As the initial one.
};

Results attend(const Layer& layer, const Rule& rule) {
  if (std::min({layer.heads, layer.query_heads, layer.key_heads}) < 1 || layer.heads % layer.key_heads != 0 ||
      std::max(layer.heads, layer.query_heads) % std::min(layer.heads, layer.query_heads) != 0) {
    fail("the ", layer.query_heads, " query, ", layer.key_heads, " key and ", layer.heads,
         " value heads do not form groups");
  }
  if (layer.features < 1 || layer.features > kMostFeatures)
    fail("a key has ", layer.features, " features, and must have 1 to ", kMostFeatures);
  const int64_t queries = std::max<int64_t>(layer.query_heads / layer.heads, 1);
  const Shape shape{layer.batch, layer.heads, (layer.steps * queries) + layer.features, layer.value_features};
  const Index i = ir::axes_over(ir::joined(shape, Shape{layer.steps, layer.features, queries}));
  const auto at = [&](const Size& head, const Size& feature) { return Index{i[0], i[4], head, feature}; };
  const Size query_head = ((i[1] * queries) + i[6]) / (layer.heads * queries / layer.query_heads);
  const Value all = map({layer.graph, DType::kF32, shape}, [](const Index&) { return ir::local(0, DType::kF32); });
  layer.graph[all.id()].op =
      ir::DeltaRule{.steps = layer.steps,
                    .features = layer.features,
                    .queries = queries,
                    .query = layer.query(at(query_head, i[5])),
                    .key = layer.key(at(i[1] / (layer.heads / layer.key_heads), i[5])),
                    .value = layer.value(at(i[1], i[3])),
                    .decay = rule.decays ? exp(layer.log_decay(at(i[1], i[5]))) : cast(1, DType::kF32),
                    .rate = rule.retrieves ? layer.rate(at(i[1], 0)) : Expr(),
                    .initial = layer.initial ? layer.initial({i[0], i[1], i[5], i[3]}) : cast(0, DType::kF32),
                    .half = layer.half};
  const double scale = rule.scale != 0 ? rule.scale : 1 / std::sqrt(static_cast<double>(layer.features));
  return {
      [=](const Index& j) { return all.at({j[0], j[2] / queries, (j[1] * queries) + (j[2] % queries), j[3]}) * scale; },
      [=, first = layer.steps * queries](const Index& j) { return all.at({j[0], j[1], first + j[2], j[3]}); }};
}

/// The new state, as an append that replaces every row of the old. If they share a buffer it is then written in place.
Value next_state(const Result& result, const std::optional<Value>& past, const Element& state) {
  if (!past || past->type() != result.type) return map(result, state);
  const Size rows = result.shape[2];
  return append(
      {result.graph, result.type, past->shape()}, past,
      {.axis = 2, .count = rows, .first = [](const Index&) { return as_int32(0); }, .fresh = state, .used = rows});
}

/// Of a tensor of [batch, steps, heads * features], where either factor may be 1 for all alike.
Element packed(const Value& x, const Layer& layer, int64_t heads, int64_t features, const char* what) {
  expect_shape(x, {layer.batch, layer.steps, heads * features}, what);
  pin_extent(x, 2, heads * features, what);
  return [=](const Index& i) {
    return x.at({i[0], i[1], (heads == 1 ? 0 : i[2] * features) + (features == 1 ? 0 : i[3])});
  };
}

Lowering LinearAttention(Attributes& attributes) {
  enum Input : uint8_t { kQuery, kKey, kValue, kPast, kDecay, kRate };
  if (attributes.get("state_window", 0) != 0) decline("a window of states is not supported");
  const auto query_heads = attributes.required<int64_t>("q_num_heads");
  const auto heads = attributes.required<int64_t>("kv_num_heads");
  if (query_heads < 1 || heads < 1) decline("the numbers of heads must be positive");
  const DType state_type = attributes.has_output(1) ? attributes.output_type(1) : DType::kF32;
  return [=, rule = Rule(attributes)](Call& call) {
    const Value query = call.input(kQuery);
    expect_rank(query, 3, 3, "the query");
    Layer layer{call.graph(), query.extent(0), query.extent(1), heads, query_heads};
    layer.half = query.type() == DType::kF16;
    layer.features = query.extent(2).fix() / query_heads;
    layer.value_features = call.input(kValue).extent(-1).fix() / heads;
    layer.key_heads = call.input(kKey).extent(-1).fix() / std::max<int64_t>(layer.features, 1);
    layer.query = packed(query, layer, query_heads, layer.features, "the query");
    layer.key = packed(call.input(kKey), layer, layer.key_heads, layer.features, "the key");
    layer.value = packed(call.input(kValue), layer, heads, layer.value_features, "the value");
    if (rule.decays) {
      const Value decay = call.input(kDecay);
      layer.log_decay = packed(decay, layer, heads, decay.extent(-1) == heads ? 1 : layer.features, "the decay");
    }
    if (rule.retrieves)
      layer.rate = packed(call.input(kRate), layer, call.input(kRate).extent(-1) == 1 ? 1 : heads, 1, "beta");
    const Shape state_shape{layer.batch, heads, layer.features, layer.value_features};
    if (const auto past = call.optional_input(kPast)) {
      expect_shape(*past, state_shape, "past_state");
      layer.initial = elements_of(*past);
    }
    const Results results = attend(layer, rule);
    const int64_t output_heads = std::max(heads, query_heads);
    const Value output =
        map(like(query, {layer.batch, layer.steps, output_heads, layer.value_features}), results.output);
    return Outputs{reshape(output, {layer.batch, layer.steps, output_heads * layer.value_features}),
                   next_state({call.graph(), state_type, state_shape}, call.optional_input(kPast), results.state)};
  };
}

Lowering LinearAttentionGate(Attributes& /*attributes*/) {
  return [](Call& call) {
    const Value a = call.input(0);
    expect_shape(call.input(1), {a.extent(-1)}, "dt_bias");
    expect_shape(call.input(2), {a.extent(-1)}, "decay_scale");
    Outputs outputs = map(like(a), [&](const Index& i) {
      return call.input(2).at({i.back()}) * soft_plus(a.at(i) + call.input(1).at({i.back()}));
    });
    if (const auto b = call.optional_input(3)) {
      expect_shape(*b, a.shape(), "b");
      outputs.push_back(map(like(a), [&](const Index& i) { return logistic(b->at(i)); }));
    }
    return outputs;
  };
}

/// Its tokens have one axis or two, its state is transposed, and it computes its own gates.
class GatedDeltaNet {
 public:
  explicit GatedDeltaNet(Attributes& attributes)
      : rule_(attributes),
        gate_(attributes.one_of("gate_activation", {"none", "softplus", "qwen", "sigmoid", "kda"})),
        squashes_rate_(attributes.one_of("beta_activation", {"none", "sigmoid"}) == "sigmoid"),
        normalizes_(attributes.flag("qk_l2_norm")),
        lowest_(attributes.get("gate_lower_bound", -5.0F)) {
    if (attributes.has_input(kBounds)) decline("requests of different lengths are not supported");
    if (attributes.get("state_update_capacity", 0) != 0 || attributes.has_output(2))
      decline("state updates are not supported");
  }

  Outputs operator()(Call& call) const {
    const Value query = call.input(kQuery);
    const auto initial = call.optional_input(kInitial);
    const bool is_packed = !call.optional_input(kKey);
    expect_rank(query, is_packed ? 2 : 3, is_packed ? 3 : 4, "the query");
    const Shape tokens = part(query.shape(), 0, query.rank() - (is_packed ? 1 : 2));
    if (!initial && (is_packed || tokens.size() == 1)) fail("initial_state is needed");
    if (initial) expect_rank(*initial, 4, 4, "initial_state");
    const Size batch = tokens.size() == 2 ? tokens[0] : initial->extent(0);
    Layer layer{call.graph(), batch, tokens.size() == 2 ? tokens[1] : tokens[0] / max(batch, 1)};
    layer.half = query.type() == DType::kF16;
    if (batch * layer.steps != ir::product(tokens)) fail("the tokens do not divide among the batch");
    const auto by_step = [&](const Value& x, const Shape& rest, const char* what) {
      if (x.count() != ir::product(tokens) * ir::product(rest)) expect_shape(x, ir::joined(tokens, rest), what);
      return reshape(x, ir::joined(Shape{batch, layer.steps}, rest));
    };
    layer.heads = (is_packed ? initial->extent(1) : call.input(kValue).extent(-2)).fix();
    layer.value_features = (is_packed ? initial->extent(2) : call.input(kValue).extent(-1)).fix();
    layer.features = (is_packed ? initial->extent(3) : query.extent(-1)).fix();
    const int64_t values = layer.heads * layer.value_features;
    const int64_t keys = is_packed ? (query.extent(-1).fix() - values) / 2 : query.extent(-2).fix() * layer.features;
    layer.query_heads = layer.key_heads = keys / std::max<int64_t>(layer.features, 1);
    const auto operand = [&](size_t input, int64_t heads, int64_t features) {
      if (!is_packed) return by_step(call.input(input), {heads, features}, "the query, key or value");
      const Value all = by_step(query, {(2 * layer.key_heads * layer.features) + values}, "the packed query");
      return reshape(narrow(all, 2, static_cast<int64_t>(input) * keys, heads * features),
                     {batch, layer.steps, heads, features});
    };
    if (keys < 1) fail("the query has no features");
    layer.query = normalized(operand(kQuery, layer.key_heads, layer.features));
    layer.key = normalized(operand(kKey, layer.key_heads, layer.features));
    layer.value = elements_of(operand(kValue, layer.heads, layer.value_features));
    if (rule_.decays) {
      const Value decay = call.input(kDecay);
      layer.log_decay =
          gate(call, by_step(decay, {layer.heads, decay.rank() > tokens.size() + 1 ? layer.features : 1}, "the decay"));
    }
    if (rule_.retrieves) {
      const Value rate = by_step(call.input(kRate), {layer.heads, 1}, "beta");
      layer.rate = elements_of(
          map(widened(rate), [&](const Index& i) { return squashes_rate_ ? logistic(rate.at(i)) : rate.at(i); }));
    }
    const Shape state_shape{batch, layer.heads, layer.value_features, layer.features};
    if (initial) {
      expect_shape(*initial, state_shape, "initial_state");
      layer.initial = elements_of(transpose(*initial, {0, 1, 3, 2}));
    }
    const Results results = attend(layer, rule_);
    const Shape of_heads{std::max(layer.heads, layer.query_heads), layer.value_features};
    return {reshape(map(like(query, ir::joined(Shape{batch, layer.steps}, of_heads)), results.output),
                    ir::joined(tokens, of_heads)),
            next_state({call.graph(), DType::kF32, state_shape}, initial,
                       [&](const Index& i) { return results.state({i[0], i[1], i[3], i[2]}); })};
  }

 private:
  enum Input : uint8_t { kQuery, kKey, kValue, kBounds, kDecay, kRate, kInitial, kLogScale, kBias };
  static constexpr double kNormEpsilon = 1e-12;

  [[nodiscard]] Element normalized(const Value& x) const {
    if (!normalizes_) return elements_of(x);
    const Value square = reduce_axes(widened(x), axis_range(4, 3, 4), Reduction::kSum,
                                     [&](const Index& i) { return x.at(i) * x.at(i); });
    return elements_of(map(widened(x), [&](const Index& i) { return x.at(i) / sqrt(square.at(i) + kNormEpsilon); }));
  }

  /// `raw` is [batch, steps, heads, features or 1].
  [[nodiscard]] Element gate(Call& call, const Value& raw) const {
    if (gate_ == "none") return elements_of(raw);
    const Value given = call.input(kBias);
    const Shape of_bias{raw.extent(2), given.count() == raw.extent(2) ? 1 : raw.extent(3)};
    if (given.count() != ir::product(of_bias)) expect_shape(given, of_bias, "dt_bias");
    expect_shape(call.input(kLogScale), {raw.extent(2)}, "a_log");
    const Value bias = reshape(given, of_bias);
    return elements_of(map(widened(raw), [&](const Index& i) {
      const Expr scale = exp(call.input(kLogScale).at({i[2]}));
      const Expr x = raw.at(i) + bias.at({i[2], i[3]});
      return gate_ == "softplus" || gate_ == "qwen" ? -scale * soft_plus(x) : lowest_ * logistic(scale * x);
    }));
  }

  Rule rule_;
  std::string gate_;
  bool squashes_rate_;
  bool normalizes_;
  float lowest_;
};

}  // namespace

std::vector<Operator> linear_attention_operators() {
  constexpr ir::Role kRole = ir::Role::kOther;
  return {
      {"GatedDeltaNet", Since(1), 9, kFloats, [](Attributes& given) { return Lowering(GatedDeltaNet(given)); }, kRole,
       kMicrosoft},
      {"LinearAttention", Since(27), 6, kFloats, LinearAttention},
      {"LinearAttention", Since(1), 6, kFloats, LinearAttention, kRole, kMicrosoft},
      {"LinearAttentionGate", Since(1), 4, kFloats, LinearAttentionGate, kRole, kMicrosoft},
  };
}

}  // namespace ortvk::ops
