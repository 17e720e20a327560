#include "ops/math/fourier.h"

#include <algorithm>
#include <vector>

#include "ir/graph.h"
#include "ir/trace.h"
#include "ops/views.h"

namespace ortvk::ops {
namespace {

constexpr int64_t kLargestRadix = 16;
/// Up to here, a length that varies between runs and is no power of two is one product, and so compiles only once.
constexpr int64_t kLongestDirect = 2048;

/// The radices of the stages, greatest first. Only a prime is greater than `kLargestRadix`.
Shape radices_of(const Size& length) {
  if (!length.is_constant() && length <= kLongestDirect) {
    const Expr n = value_of(length);
    if (length <= kLargestRadix || !decide(equal(n & (n - 1), 0))) return {length};
  }
  std::vector<int64_t> radices;
  int64_t rest = length.fix();
  for (int64_t radix = kLargestRadix; radix > 1; --radix) {
    for (; rest % radix == 0; rest /= radix) radices.push_back(radix);
  }
  for (int64_t prime = kLargestRadix + 1; prime * prime <= rest; ++prime) {
    for (; rest % prime == 0; rest /= prime) radices.push_back(prime);
  }
  if (rest > 1 || radices.empty()) radices.push_back(rest);
  std::sort(radices.rbegin(), radices.rend());
  return {radices.begin(), radices.end()};
}

/// [length, 2, 2]: for each power of the root of unity, the matrix that multiplies a complex number by it.
Value rotations(const Value& x, const Size& length, bool inverse) {
  const DType type = arithmetic_type(x.type());
  return map({x.graph(), type, {length, 2, 2}}, [&](const Index& i) {
    const Size quarters = (inverse ? i[1] - i[2] : i[2] - i[1]) + 4;
    return cosine_of_turns(value_of(i[0]), value_of(length), value_of(quarters), type);
  });
}

/// `a * b % modulus`, where `a` is below `radix` and `b` below `modulus`.
Size product_modulo(const Size& a, const Size& b, const Size& radix, const Size& modulus) {
  if (radix * modulus <= ir::kMaxElements) return a * b % modulus;
  return to_size(value_of(a) * value_of(b) % value_of(modulus));
}

}  // namespace

Expr cosine_of_turns(const Expr& numerator, const Expr& denominator, const Expr& quarters, DType type) {
  constexpr double kQuarterTurn = 1.57079632679489661923;
  const Expr nearest = (numerator * 8 + denominator) / (denominator * 2);
  const Expr angle = cast(numerator * 4 - nearest * denominator, type) / cast(denominator, type) * kQuarterTurn;
  const Expr quadrant = nearest - quarters;
  const Expr is_sine = equal(quadrant & 1, 1);
  // The Taylor series, within an eighth of a turn. Shaders have no float64 sine to call instead.
  const Expr square = angle * angle;
  Expr series = cast(1, type);
  for (int power = type == DType::kF64 ? 16 : 10; power > 0; power -= 2) {
    const Expr factor = select(is_sine, cast(1.0 / (power * (power + 1)), type), 1.0 / (power * (power - 1)));
    series = 1 - square * factor * series;
  }
  const Expr value = select(is_sine, angle * series, series);
  return select(equal((quadrant + 1) & 2, 0), value, -value);
}

// Stockham's form of the fast transform. Between stages, element [k, m] is frequency k of the `done` samples
// m, m + left, m + 2 * left and so on. A stage merges `radix` of these short transforms into one.
Value fourier_transform(const Value& x, const Spectrum& spectrum) {
  const size_t axis = x.rank() - 2;
  const Shape batch = part(x.shape(), 0, axis);
  const Shape result = ir::joined(batch, Shape{spectrum.bins, spectrum.parts});
  if (x.shape()[axis] == 0) return map(like(x, result), [](const Index&) { return Expr(0); });

  const Shape radices = radices_of(x.shape()[axis]);
  const Size length = ir::product(radices);
  const DType type = arithmetic_type(x.type());
  const Value roots = rotations(x, length, spectrum.inverse);
  Value y = map({x.graph(), type, ir::joined(batch, Shape{1, length, x.extent(-1)})},
                [&](const Index& i) { return x.at(ir::joined(part(i, 0, axis), part(i, axis + 1))); });
  for (size_t stage = 0; stage < radices.size(); ++stage) {
    const Size& radix = radices[stage];
    const Size done = ir::product(part(radices, 0, stage));
    const Size left = ir::product(part(radices, stage + 1));
    const bool last = stage + 1 == radices.size();
    const Result merged{
        x.graph(), type,
        ir::joined(batch, last ? Shape{spectrum.bins, 1, spectrum.parts} : Shape{done * radix, left, 2})};
    const Term sample = [&](const Index& i, const Index& k) {
      return y.at(ir::joined(part(i, 0, axis), Index{i[axis] % done, i[axis + 1] + left * k[0], k[1]}));
    };
    const Term root = [&](const Index& i, const Index& k) {
      return roots.at({product_modulo(k[0], i[axis], radix, done * radix) * left, i[axis + 2], k[1]});
    };
    const Finish finish = [&](const Index&, const Expr& sum) {
      return last && spectrum.inverse ? sum / cast(value_of(length), type) : sum;
    };
    const Shape terms{radix, y.extent(-1)};
    if (stage == 0 && !(radix.is_constant() && radix <= kLargestRadix)) {
      y = product(merged, terms, sample, root, finish);
      std::get<ir::Product>(y.graph()[y.id()].op).full_precision = true;
    } else {
      const Term term = [&](const Index& i, const Index& k) { return sample(i, k) * root(i, k); };
      y = reduce(merged, Reduction::kSum, terms, term, finish);
    }
  }
  return map(like(x, result),
             [&](const Index& i) { return y.at(ir::joined(part(i, 0, axis), Index{i[axis], 0, i[axis + 1]})); });
}

}  // namespace ortvk::ops
