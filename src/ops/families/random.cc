// Operators that draw random numbers. A number is a hash of the seed, the run's number and the element's position, so
// each run draws anew from the same recording, and a seed gives the same sequence of runs in every session.
#include <bit>
#include <numbers>
#include <random>

#include "ir/trace.h"
#include "ops/extremes.h"
#include "ops/operator.h"
#include "ops/statistics.h"

namespace ortvk::ops {
namespace {

Expr word(uint64_t value) { return ir::constant(DType::kU64, {static_cast<int64_t>(value)}); }

/// Output number `n` of the SplitMix64 generator that starts from `state`.
Expr split_mix(const Expr& state, const Expr& n) {
  Expr z = state + (cast(n, DType::kU64) + 1) * word(0x9E3779B97F4A7C15U);
  z = (z ^ z >> 30) * word(0xBF58476D1CE4E5B9U);
  z = (z ^ z >> 27) * word(0x94D049BB133111EBU);
  return z ^ z >> 31;
}

/// One node's random numbers.
class Generator {
 public:
  /// `seed` is the attribute's bits. Without one, each session gets its own.
  explicit Generator(std::optional<uint64_t> seed) : seed_(seed ? *seed : fresh_seed()) {}
  explicit Generator(Attributes& attributes) : Generator(float_seed(attributes)) {}

  /// Uniform on [0, 1), with as many bits as `type` holds. Each `stream` is independent of the others.
  [[nodiscard]] Expr fraction(Call& call, const Index& index, const Shape& shape, DType type, int stream = 0) const {
    const Expr state = split_mix(split_mix(word(seed_), stream), call.run_number().only());
    const Expr bits = split_mix(state, value_of(ir::flatten(index, shape)));
    if (type == DType::kF64) return cast(bits >> 11, type) * 0x1p-53;
    return cast(cast(bits >> 40, DType::kU32), DType::kF32) * 0x1p-24;
  }

 private:
  static uint64_t fresh_seed() {
    std::random_device entropy;
    return std::uniform_int_distribution<uint64_t>()(entropy);
  }

  static std::optional<uint64_t> float_seed(Attributes& attributes) {
    const auto seed = attributes.find<float>("seed");
    return seed ? std::optional<uint64_t>(std::bit_cast<uint32_t>(*seed)) : std::nullopt;
  }

  uint64_t seed_;
};

/// Fills a tensor whose shape is the input's, or without an input the attribute's.
Lowering fill(Attributes& attributes, std::function<Expr(Call&, const Index&, const Result&)> draw) {
  attributes.ignore("dtype");  // The output's type says the same.
  const Ints extents = attributes.has_input(0) ? Ints() : attributes.required<Ints>("shape");
  return [draw = std::move(draw), extents, type = attributes.output_type()](Call& call) {
    const auto model = call.optional_input(0);
    const Result result{call.graph(), type, model ? model->shape() : Shape(extents.begin(), extents.end())};
    return map(result, [&](const Index& index) { return draw(call, index, result); });
  };
}

Lowering RandomUniform(Attributes& attributes) {
  const double low = attributes.get("low", 0.0F);
  const double high = attributes.get("high", 1.0F);
  return fill(attributes, [=, generator = Generator(attributes)](Call& call, const Index& index, const Result& result) {
    const Expr value =
        cast(low + (high - low) * generator.fraction(call, index, result.shape, result.type), result.type);
    // Rounding can reach the upper end, which the interval excludes.
    return select(value < high, value, low);
  });
}

/// Box and Muller's transform.
Lowering RandomNormal(Attributes& attributes) {
  const float mean = attributes.get("mean", 0.0F);
  const float scale = attributes.get("scale", 1.0F);
  return fill(attributes, [=, generator = Generator(attributes)](Call& call, const Index& index, const Result& result) {
    const auto fraction = [&](int stream) {
      return generator.fraction(call, index, result.shape, result.type, stream);
    };
    return mean + scale * sqrt(-2 * log(1 - fraction(0))) * cos(2 * std::numbers::pi * fraction(1));
  });
}

Lowering Bernoulli(Attributes& attributes) {
  return fill(attributes, [generator = Generator(attributes)](Call& call, const Index& index, const Result& result) {
    const Expr probability = call.input(0).at(index);
    return cast(generator.fraction(call, index, result.shape, probability.type()) < probability,
                arithmetic_type(result.type));
  });
}

/// Each sample is the class whose logit is greatest after Gumbel noise is added.
Lowering Multinomial(Attributes& attributes) {
  attributes.ignore("dtype");  // The output's type says the same.
  return [generator = Generator(attributes), samples = attributes.get("sample_size", 1),
          type = attributes.output_type()](Call& call) {
    const Value logits = call.input(0);
    expect_rank(logits, 2, 2, "the input");
    if (logits.extent(1) == 0) fail("there are no classes to choose from");
    const Result noisy{call.graph(), arithmetic_type(logits.type()), {logits.extent(0), samples, logits.extent(1)}};
    const Value scores = map(noisy, [&](const Index& index) {
      return logits.at({index[0], index[2]}) - log(-log(generator.fraction(call, index, noisy.shape, noisy.type)));
    });
    return cast(reshape(position_of_extreme(scores, 2, Reduction::kMax, false), {logits.extent(0), samples}), type);
  };
}

Lowering Dropout(Attributes& attributes) {
  attributes.ignore("ratio");  // The opsets in which it is an attribute have no training mode.
  return [generator = Generator(attributes.find<int64_t>("seed")),
          mask_type = attributes.version() < 10 ? attributes.input_type(0) : DType::kBool](Call& call) -> Outputs {
    const Value x = call.input(0);
    const Result mask{call.graph(), mask_type, x.shape()};
    const auto training = call.optional_input(2);
    if (!training || call.size(*training) == 0) return {x, map(mask, [](const Index&) { return Expr(1); })};

    const auto given = call.optional_input(1);
    const Expr ratio = cast(given ? given->only() : Expr(0.5), arithmetic_type(x.type()));
    const Expr valid = call.require((ratio >= 0) & (ratio < 1), "'ratio' must be at least 0 and below 1");
    const Value kept = map(mask, [&](const Index& index) {
      return valid & (generator.fraction(call, index, x.shape(), ratio.type()) >= ratio);
    });
    return {map(like(x), [&](const Index& index) { return select(kept.at(index), x.at(index) / (1 - ratio), 0); }),
            kept};
  };
}

}  // namespace

std::vector<Operator> random_operators() {
  return {
      {"Bernoulli", Since(15), 1, kReals, Bernoulli},
      {"Dropout", Since(7), 3, kReals, Dropout},
      {"Multinomial", Since(7), 1, kReals, Multinomial},
      {"RandomNormal", Since(1), 0, kReals, RandomNormal},
      {"RandomNormalLike", Since(1), 1, kAnyType, RandomNormal},
      {"RandomUniform", Since(1), 0, kReals, RandomUniform},
      {"RandomUniformLike", Since(1), 1, kAnyType, RandomUniform},
  };
}

}  // namespace ortvk::ops
