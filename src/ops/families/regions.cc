// Pooling over regions of interest. The result is [region, channel, row, column]; a region lists x before y.

#include <algorithm>
#include <array>

#include "ops/math/interpolation.h"
#include "ops/operator.h"

namespace ortvk::ops {
namespace {

/// The image that a region names, which fails the run if there is none.
Call::Coordinate image_number(Call& call, const Value& x, const Size& number) {
  return {number, call.require(within(number, x.extent(0)), "a region's batch index is out of range")};
}

/// For the rows and the columns, the greatest `length(axis, {region, bin})`. Every bin then loops that far.
Shape longest(Call& call, const Shape& result, const std::function<Size(size_t, const Index&)>& length) {
  std::vector<Value> lengths;
  for (size_t axis = 0; axis < 2; ++axis) {
    lengths.push_back(
        reduce({call.graph(), DType::kI32, {}}, Reduction::kMax, {result[0], result[axis + 2]},
               [&](const Index&, const Index& i) { return cast(value_of(length(axis, i)), DType::kI32); }));
  }
  lengths = call.read_back(std::move(lengths));
  return {max(call.size(lengths[0]), 1), max(call.size(lengths[1]), 1)};
}

Lowering MaxRoiPool(Attributes& attributes) {
  const Ints bins = attributes.required<Ints>("pooled_shape");
  if (bins.size() != 2 || std::ranges::min(bins) < 1) decline("'pooled_shape' must be two positive numbers");
  return [bins, scale = attributes.get("spatial_scale", 1.0F)](Call& call) {
    const Value x = call.input(0);
    const Value regions = call.input(1);
    expect_rank(x, 4, 4, "the input");
    expect_shape(regions, {regions.extent(0), 5}, "the tensor of regions");
    const Result result = like(x, {regions.extent(0), x.extent(1), bins[0], bins[1]});

    // A bin's first element, and the one after its last.
    const auto bounds = [&](size_t axis, const Size& region, const Size& bin) -> std::array<Size, 2> {
      const auto corner = [&](size_t column) {
        const Expr scaled = regions.at({region, column}) * scale;
        return trunc(scaled + select(scaled < 0, cast(-0.5, scaled.type()), 0.5));
      };
      const Expr start = corner(2 - axis);
      const Expr width = maximum(corner(4 - axis) - start + 1, 1) / bins[axis];
      const auto inside = [&](const Expr& edge) {
        return clamped(Position(start + edge).whole, x.shape()[axis + 2] + 1);
      };
      return {inside(floor(real_of(bin, width.type()) * width)), inside(ceil(real_of(bin + 1, width.type()) * width))};
    };
    const Shape taps = longest(call, result.shape, [&](size_t axis, const Index& i) {
      const auto [first, end] = bounds(axis, i[0], i[1]);
      return end - first;
    });
    return reduce(result, Reduction::kMax, taps, [&](const Index& i, const Index& tap) {
      const auto image = image_number(call, x, Position(trunc(regions.at({i[0], 0}))).whole);
      Index source{image.value, i[1]};
      Expr filled = image.valid;
      for (size_t axis = 0; axis < 2; ++axis) {
        const auto [first, end] = bounds(axis, i[0], i[axis + 2]);
        // A short bin repeats its last element.
        source.push_back(min(first + tap[axis], end - 1));
        filled = filled & below(first, end);
      }
      return when(filled, x.at(source));
    });
  };
}

struct Alignment {
  std::array<int64_t, 2> bins;
  int64_t ratio;  ///< Samples a bin on each axis, or 0 for about one an element.
  float scale;
  bool half_pixel;
};

/// One region's samples along one axis.
struct Samples {
  Samples(const Value& regions, const Size& region, size_t axis, const Alignment& alignment) {
    const auto corner = [&](size_t column) {
      return regions.at({region, column}) * alignment.scale - (alignment.half_pixel ? 0.5 : 0);
    };
    start = corner(1 - axis);
    const Expr length = corner(3 - axis) - start;
    bin_width = (alignment.half_pixel ? length : maximum(length, 1)) / alignment.bins[axis];
    count = alignment.ratio > 0 ? cast(alignment.ratio, start.type()) : maximum(ceil(bin_width), 0);
  }

  Expr start;
  Expr bin_width;
  Expr count;  ///< In a bin.
};

Lowering RoiAlign(Attributes& attributes) {
  const std::string mode = attributes.one_of("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"});
  const Alignment alignment{{attributes.get("output_height", 1), attributes.get("output_width", 1)},
                            attributes.get("sampling_ratio", 0),
                            attributes.get("spatial_scale", 1.0F),
                            attributes.version() >= 16 && mode == "half_pixel"};
  if (std::ranges::min(alignment.bins) < 1 || alignment.ratio < 0) decline("an output size or the ratio is too small");
  const Reduction reduction = attributes.one_of("mode", {"avg", "max"}) == "avg" ? Reduction::kSum : Reduction::kMax;

  return [alignment, reduction](Call& call) {
    const Value x = call.input(0);
    const Value regions = call.input(1);
    const Value images = call.input(2);
    expect_rank(x, 4, 4, "the input");
    expect_shape(regions, {regions.extent(0), 4}, "the tensor of regions");
    expect_shape(images, {regions.extent(0)}, "the tensor of batch indices");
    const Result result = like(x, {regions.extent(0), x.extent(1), alignment.bins[0], alignment.bins[1]});
    const bool adapts = alignment.ratio == 0;
    // Samples are then over half an element apart, so however large a region is, only so many meet the image.
    const auto needed = [&](size_t axis, const Index& i) {
      return min(Position(Samples(regions, i[0], axis, alignment).count).whole, x.shape()[axis + 2] * 2 + 8);
    };
    const Shape taps = adapts ? longest(call, result.shape, needed) : Shape(2, alignment.ratio);
    const Filter filter = Filter::linear();

    const auto term = [&](const Index& i, const Index& tap) {
      const auto image =
          image_number(call, x, to_size(cast(clamp(images.at({i[0]}), -1, ir::kMaxElements), DType::kI32)));
      std::vector<Position> positions;
      Expr inside = image.valid;
      Expr exists = ir::boolean(true);
      for (size_t axis = 0; axis < 2; ++axis) {
        const Samples samples(regions, i[0], axis, alignment);
        const DType real = samples.start.type();
        const Expr start = samples.start + real_of(i[axis + 2], real) * samples.bin_width;
        Expr number = real_of(tap[axis], real);
        if (adapts) {
          // Of the samples before the image, which all give 0, only the last are visited.
          const Expr skipped = floor((-2 - start) * samples.count / samples.bin_width) - 1;
          number = number + select(skipped > 0, minimum(skipped, samples.count - 1), 0);
          exists = exists & (number >= 0) & (number < samples.count);
        }
        const Expr place = start + (number + 0.5) * samples.bin_width / samples.count;
        const Size& extent = x.shape()[axis + 2];
        inside = inside & (place >= -1) & (place <= real_of(extent, real)) & below(0, extent);
        positions.emplace_back(clamp(place, 0, real_of(extent - 1, real)));
      }
      // The maximum is of the four weighted corners, as in ONNX's reference and its tests.
      Expr sample;
      for (int64_t corner = 0; corner < 4; ++corner) {
        const Index source{image.value, i[1], clamped(filter.source(positions[0], corner / 2), x.extent(2)),
                           clamped(filter.source(positions[1], corner % 2), x.extent(3))};
        const Expr share =
            filter.weight(positions[0], corner / 2) * filter.weight(positions[1], corner % 2) * x.at(source);
        sample = sample.defined() ? combine(reduction, sample, share) : share;
      }
      return branch(exists, when(inside, sample), identity_of(reduction, sample.type()));
    };
    return reduce(result, reduction, taps, term, [&](const Index& i, const Expr& total) {
      const Expr count = Samples(regions, i[0], 0, alignment).count * Samples(regions, i[0], 1, alignment).count;
      return select(count > 0, reduction == Reduction::kSum ? total / count : total, 0);
    });
  };
}

}  // namespace

std::vector<Operator> regions_operators() {
  return {
      {"MaxRoiPool", Since(1), 2, kReals, MaxRoiPool},
      {"RoiAlign", Since(10), 3, kReals, RoiAlign},
  };
}

}  // namespace ortvk::ops
