// Spectra of signals, and the windows and filter banks that go with them.
#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "ir/graph.h"
#include "ir/trace.h"
#include "ops/operator.h"

namespace ortvk::ops {
namespace {

struct Spectrum {
  Size bins;       ///< How many of the first frequencies are wanted.
  Size parts = 2;  ///< 1 for the real part alone.
  bool inverse = false;
};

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

/// The cosine of `numerator / denominator` turns, less `quarters` quarter turns: 1 gives the sine. Both are int64, and
/// neither is negative. The angle is reduced in integers, so the result has the full accuracy of `type`.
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

// Stockham's form of the fast transform. Between stages, element [k, m] is frequency k of the `done` samples
// m, m + left, m + 2 * left and so on. A stage merges `radix` of these short transforms into one.
/// Transforms `x`, which is [..., length, 1 or 2] for real or complex numbers, to [..., bins, parts].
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

/// The size of the last axis: 1 for real numbers and 2 for complex ones.
int64_t parts_of(const Value& x) {
  const int64_t parts = x.extent(-1).fix();
  if (parts != 1 && parts != 2) fail("the input's last axis must be 1 for real or 2 for complex numbers, not ", parts);
  return parts;
}

Size positive_size(Call& call, size_t input, const char* name) {
  Size size = call.size(call.input(input));
  if (size < 1 || size > ir::kMaxElements) fail("'", name, "' is ", Shape{size}, ", which is out of range");
  return min(max(size, 1), ir::kMaxElements);
}

Lowering Dft(Attributes& attributes) {
  return [usual_axis = attributes.get("axis", attributes.version() < 20 ? 1 : -2), inverse = attributes.flag("inverse"),
          onesided = attributes.flag("onesided")](Call& call) {
    const Value input = call.input(0);
    expect_rank(input, 2, SIZE_MAX, "the input");
    const auto given_axis = call.optional_input(2);
    const size_t axis = normalize_axis(given_axis ? call.size(*given_axis).fix() : usual_axis, input.rank());
    const size_t inner = input.rank() - 2;
    if (axis > inner) fail("the last axis holds the parts of complex numbers, and cannot be transformed");
    const Value x = move_axis(input, axis, inner);
    const Size given = x.shape()[inner];
    const bool from_half = inverse && onesided;
    const Size length = call.optional_input(1) ? positive_size(call, 1, "dft_length")
                        : from_half            ? max(given - 1, 0) * 2
                                               : given;

    const Shape shape = ir::joined(part(x.shape(), 0, inner), Shape{length, parts_of(x)});
    const Value signal = map(like(x, shape), [&](const Index& i) {
      // The upper half of a real signal's spectrum is the conjugate of the lower half.
      const Size source = from_half ? min(i[inner], length - i[inner]) : i[inner];
      const Expr element = when(below(source, given), x.at(with(i, inner, source)));
      return select(below(source, i[inner]) & equals(i[inner + 1], 1), -element, element);
    });
    const Spectrum spectrum{onesided && !inverse ? length / 2 + 1 : length, from_half ? 1 : 2, inverse};
    return move_axis(fourier_transform(signal, spectrum), inner, axis);
  };
}

Lowering Stft(Attributes& attributes) {
  return [onesided = attributes.flag("onesided", true)](Call& call) {
    const Value input = call.input(0);
    expect_rank(input, 2, 3, "the signal");
    const Value x = input.rank() == 2 ? reshape(input, ir::joined(input.shape(), Shape{1})) : input;
    const Size step = positive_size(call, 1, "frame_step");
    const auto window = call.optional_input(2);
    if (window) expect_rank(*window, 1, 1, "the window");
    const Size length = call.optional_input(3) ? positive_size(call, 3, "frame_length")
                        : window               ? window->extent(0)
                                               : x.extent(1);
    if (window) expect_shape(*window, {length}, "the window");
    if (length > x.extent(1)) fail("a frame of ", Shape{length}, " samples is longer than the signal");
    const Shape shape{x.extent(0), max(x.extent(1) - length, 0) / step + 1, length, parts_of(x)};
    const Value frames = map({call.graph(), arithmetic_type(x.type()), shape}, [&](const Index& i) {
      const Expr sample = x.at({i[0], i[1] * step + i[2], i[3]});
      return window ? sample * window->at({i[2]}) : sample;
    });
    const Value spectra = fourier_transform(frames, {onesided ? length / 2 + 1 : length});
    return map(like(x, spectra.shape()), [&](const Index& i) { return spectra.at(i); });
  };
}

/// Element n is the sum of `weights[k] * cos(2 pi k n / period)`.
Lowering cosine_window(Attributes& attributes, const std::vector<double>& weights) {
  attributes.ignore("output_datatype");  // The output has that type.
  return [weights, type = attributes.output_type(), periodic = attributes.flag("periodic", true)](Call& call) {
    const Size size = call.size(call.input(0));
    if (size < 0) fail("the size ", Shape{size}, " is negative");
    const Size period = periodic ? size : size - 1;
    const DType real = type == DType::kF64 ? type : DType::kF32;
    return map({call.graph(), type, {size}}, [&](const Index& i) {
      Expr sum = cast(weights[0], real);
      for (size_t k = 1; k < weights.size(); ++k) {
        sum = sum + weights[k] * cosine_of_turns(value_of(i[0]) * k, value_of(max(period, 1)), 0, real);
      }
      // By the definition, a symmetric window of one element divides 0 by 0.
      if (is_float(type)) return select(equals(period, 0), std::numeric_limits<double>::quiet_NaN(), sum);
      return cast(sum, type);
    });
  };
}

Lowering HannWindow(Attributes& attributes) { return cosine_window(attributes, {0.5, -0.5}); }
Lowering HammingWindow(Attributes& attributes) { return cosine_window(attributes, {25.0 / 46, -21.0 / 46}); }
Lowering BlackmanWindow(Attributes& attributes) { return cosine_window(attributes, {0.42, -0.5, 0.08}); }

/// The bins at which the triangles start, peak and end. They round down, so the host finds them in float64.
Value mel_edges(Call& call, int64_t count, int64_t length) {
  const int64_t rate = positive_size(call, 2, "sample_rate").fix();
  const auto bin_of = [&](double hertz) {
    return std::floor(static_cast<double>(length + 1) * hertz / static_cast<double>(rate));
  };
  const auto mel_of = [&](size_t input) {
    if (call.input(input).count() != 1) fail("an edge must be one value, not of shape ", call.input(input).shape());
    const double hertz = ir::fix(cast(call.host_elements(call.input(input)).front(), DType::kF64)).real();
    const int64_t last_bin = length / 2;
    if (!(hertz >= 0 && bin_of(hertz) <= static_cast<double>(last_bin))) {
      fail("an edge of ", hertz, " Hz is outside the spectrum");
    }
    return 2595 * std::log10(1 + hertz / 700);
  };
  const double low = mel_of(3);
  const double step = (mel_of(4) - low) / static_cast<double>(count);
  if (step < 0) fail("the upper edge is below the lower one");

  constexpr int64_t kInTable = 128;
  std::vector<Value> tables;
  for (int64_t first = 0; first < count; first += kInTable) {
    std::vector<Expr> edges;
    for (int64_t i = first; i < std::min(first + kInTable, count); ++i) {
      const double hertz = 700 * (std::pow(10, (low + step * static_cast<double>(i)) / 2595) - 1);
      edges.push_back(cast(bin_of(hertz), DType::kI32));
    }
    tables.push_back(table({call.graph(), DType::kI32, {edges.size()}}, edges));
  }
  return concat(tables, 0);
}

Lowering MelWeightMatrix(Attributes& attributes) {
  attributes.ignore("output_datatype");  // The output has that type.
  return [type = attributes.output_type()](Call& call) {
    constexpr int64_t kMostBands = 1 << 14;
    const int64_t bands = call.size(call.input(0)).fix();
    if (bands < 0 || bands > kMostBands) fail("'num_mel_bins' is ", bands, ", but must be from 0 to ", kMostBands);
    const int64_t length = positive_size(call, 1, "dft_length").fix();
    const Value edges = mel_edges(call, bands + 2, length);
    const DType real = type == DType::kF64 ? type : DType::kF32;
    return map({call.graph(), type, {length / 2 + 1, bands}}, [&](const Index& i) {
      const Expr bin = cast(value_of(i[0]), DType::kI32);
      const Expr peak = edges.at({i[1] + 1});
      const Expr foot = select(bin < peak, edges.at({i[1]}), edges.at({i[1] + 2}));
      const Expr height = cast(bin - foot, real) / cast(peak - foot, real);
      const Expr weight = select(equal(bin, peak), 1, select(abs(bin - peak) < abs(foot - peak), height, 0));
      return cast(weight, arithmetic_type(type));
    });
  };
}

}  // namespace

std::vector<Operator> signal_operators() {
  constexpr ir::TypeSet kSizes{DType::kI32, DType::kI64};
  return {
      {"BlackmanWindow", Since(17), 1, kSizes, BlackmanWindow},   {"DFT", Since(17), 3, kReals, Dft},
      {"HammingWindow", Since(17), 1, kSizes, HammingWindow},     {"HannWindow", Since(17), 1, kSizes, HannWindow},
      {"MelWeightMatrix", Since(17), 5, kSizes, MelWeightMatrix}, {"STFT", Since(17), 4, kReals, Stft},
  };
}

}  // namespace ortvk::ops
