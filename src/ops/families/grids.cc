// Sampling at a grid of coordinates, which run from -1 to 1 and list the innermost axis first.

#include "ir/trace.h"
#include "ops/math/interpolation.h"
#include "ops/operator.h"

namespace ortvk::ops {
namespace {

constexpr float kCubicSlope = -0.75F;

/// Mirrors at the centres of the outer elements if `at_centres`, else at their edges.
Size reflected(const Size& coordinate, const Size& extent, bool at_centres) {
  const Size period = max(at_centres ? extent * 2 - 2 : extent * 2, 1);
  const Size phase = coordinate % period;
  return min(phase, period - phase - (at_centres ? 0 : 1));
}

Lowering GridSample(Attributes& attributes) {
  const std::string mode = attributes.one_of("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  if (mode != "nearest" && attributes.input_type(0) == DType::kBool) decline("bool cannot be interpolated");
  return [mode, padding = attributes.one_of("padding_mode", {"zeros", "border", "reflection"}),
          aligned = attributes.flag("align_corners")](Call& call) {
    const Value x = call.input(0);
    const Value grid = call.input(1);
    expect_rank(x, 3, SIZE_MAX, "the input");
    expect_rank(grid, x.rank(), x.rank(), "the grid");
    const Shape image = part(x.shape(), 2);
    const size_t space = image.size();
    expect_shape(grid, with(with(grid.shape(), 0, x.extent(0)), space + 1, space), "the grid");
    const Result result = like(x, ir::joined(part(x.shape(), 0, 2), part(grid.shape(), 1, space + 1)));
    if (padding != "zeros" && decide(equals(ir::product(image), 0) & below(0, ir::product(result.shape)))) {
      fail("an empty image has no border");
    }

    const auto coordinate = [&](const Index& i, size_t axis) {
      const Expr unit = grid.at(ir::joined(ir::joined(Index{i[0]}, part(i, 2)), Index{space - 1 - axis}));
      const Expr extent = real_of(image[axis], unit.type());
      return aligned ? (unit + 1) * 0.5 * (extent - 1) : ((unit + 1) * extent - 1) * 0.5;
    };
    const auto element = [&](const Index& i, Index source) {
      if (padding == "zeros") return element_or_zero(x, ir::joined(part(i, 0, 2), source));
      for (size_t axis = 0; axis < space; ++axis) {
        source[axis] =
            padding == "border" ? clamped(source[axis], image[axis]) : reflected(source[axis], image[axis], aligned);
      }
      return x.at(ir::joined(part(i, 0, 2), source));
    };
    if (mode == "nearest") {
      return map(result, [&](const Index& i) {
        Index source;
        for (size_t axis = 0; axis < space; ++axis) source.push_back(Position(round_even(coordinate(i, axis))).whole);
        return element(i, source);
      });
    }
    const Filter filter = mode.ends_with("cubic") ? Filter::cubic(kCubicSlope) : Filter::linear();
    const DType real = real_type(x.type());
    return sum_taps(
        result, Shape(space, filter.taps()),
        [&](const Index& i, const Index& tap) {
          Index source;
          Expr weight = 1;
          for (size_t axis = 0; axis < space; ++axis) {
            const Position position(coordinate(i, axis));
            source.push_back(filter.source(position, tap[axis]));
            weight = weight * filter.weight(position, tap[axis]);
          }
          return cast(weight, real) * cast(element(i, source), real);
        },
        [&](const Index&, const Expr& sum) { return from_real(sum, x.type()); });
  };
}

Lowering AffineGrid(Attributes& attributes) {
  return [aligned = attributes.flag("align_corners")](Call& call) {
    const Value theta = call.input(0);
    const Shape size = call.sizes(call.input(1));
    if (size.size() != 4 && size.size() != 5) fail("the size ", size, " must have 4 or 5 entries");
    const Shape image = part(size, 2);
    const size_t space = image.size();
    expect_shape(theta, {size[0], space, space + 1}, "theta");
    return map(like(theta, ir::joined(ir::joined(Shape{theta.extent(0)}, image), Shape{space})), [&](const Index& i) {
      Expr sum = theta.at({i[0], i.back(), space});
      for (size_t axis = 0; axis < space; ++axis) {
        const Size width = aligned ? max(image[axis] - 1, 1) : image[axis];
        const Expr unit = real_of(i[axis + 1] * 2 + 1 - image[axis], sum.type()) / real_of(width, sum.type());
        sum = sum + unit * theta.at({i[0], i.back(), space - 1 - axis});
      }
      return sum;
    });
  };
}

}  // namespace

std::vector<Operator> grids_operators() {
  return {
      {"AffineGrid", Since(20), 2, kReals, AffineGrid},
      {"GridSample", Since(16), 2, kAnyType, GridSample},
      {"GridSample", Since(1), 2, kAnyType, GridSample, ir::Role::kOther, kMicrosoft},
  };
}

}  // namespace ortvk::ops
