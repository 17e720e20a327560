// Spectra of signals, and the windows and filter banks that go with them.
#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/trace.h"
#include "ops/math/fourier.h"
#include "ops/operator.h"

namespace ortvk::ops {
namespace {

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
