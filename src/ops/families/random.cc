// Operators that draw random numbers. A number is a hash of the seed, the run's number and the element's position, so
// each run draws anew from the same recording, and a seed gives the same sequence of runs in every session.
#include <bit>
#include <numbers>
#include <random>

#include "ops/math/ordering.h"
#include "ops/math/statistics.h"
#include "ops/operator.h"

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

  /// A uint64. Each `stream` is independent of the others.
  [[nodiscard]] Expr bits(Call& call, const Index& index, const Shape& shape, int stream = 0) const {
    const Expr state = split_mix(split_mix(word(seed_), stream), call.run_number().only());
    return split_mix(state, value_of(ir::flatten(index, shape)));
  }

  /// Uniform on [0, 1), as finely as `type` is computed.
  [[nodiscard]] Expr fraction(Call& call, const Index& index, const Shape& shape, DType type, int stream = 0) const {
    const Expr drawn = bits(call, index, shape, stream);
    if (type == DType::kF64) return cast(drawn >> 11, type) * 0x1p-53;
    return cast(cast(drawn >> 40, DType::kU32), DType::kF32) * 0x1p-24;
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

/// For each target of a row, the first place where the row's rising totals exceed it, or else the last place. Each
/// round of the search narrows the place by counting, in parallel, the blocks that end at or below the target.
Value first_above(const Value& totals, const Value& targets) {
  constexpr int64_t kBlocks = 256;
  const Size last = totals.extent(1) - 1;
  int64_t block = 1;
  while (last >= block * kBlocks) block *= kBlocks;
  const Result places{totals.graph(), DType::kI32, targets.shape()};
  Value place = map(places, [](const Index&) { return Expr(0); });
  for (; block > 0; block /= kBlocks) {
    const auto passed = [&](const Index& index, const Index& inner) {
      const Expr end = cast(place.at(index), DType::kI64) + value_of(inner[0] + 1) * block - 1;
      const Expr is_candidate = end < value_of(last);
      return cast(is_candidate & (when(is_candidate, totals.at({index[0], to_size(end)})) <= targets.at(index)),
                  DType::kI32);
    };
    place = reduce(places, Reduction::kSum, {min(last / block, kBlocks - 1)}, passed,
                   [&](const Index& index, const Expr& count) { return place.at(index) + count * block; });
  }
  return place;
}

Lowering Multinomial(Attributes& attributes) {
  attributes.ignore("dtype");  // The output's type says the same.
  return [generator = Generator(attributes), samples = attributes.get("sample_size", 1),
          type = attributes.output_type()](Call& call) {
    const Value logits = call.input(0);
    expect_rank(logits, 2, 2, "the input");
    if (logits.extent(1) == 0) fail("there are no classes to choose from");
    const Value greatest = reduce_axes(logits, {false, true}, Reduction::kMax);
    // Whole weights add up exactly in any order, so a class of weight 0 is never drawn.
    const Value totals =
        scan({call.graph(), DType::kU64, logits.shape()}, Reduction::kSum, {.axis = 1}, [&](const Index& i) {
          const Expr weight = exp(logits.at(i) - greatest.at(i));
          return cast(select(weight > 0, weight, 0) * 0x1p32, DType::kU64);
        });
    const Shape shape{logits.extent(0), samples};
    const Value targets = map(like(totals, shape), [&](const Index& index) {
      const Expr total = totals.at({index[0], logits.extent(1) - 1});
      const Expr valid = call.require(total > 0, "the greatest logit of a row is not finite");
      return select(valid, generator.bits(call, index, shape) % total, 0);
    });
    return cast(first_above(totals, targets), type);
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
