#include "ops/math/interpolation.h"

namespace ortvk::ops {
namespace {

constexpr int64_t kMostWrittenTaps = 16;
/// Leaves room to add a tap's offset in 32 bits.
constexpr int64_t kFar = int64_t{1} << 30U;

Expr inner_lobe(const Expr& d, double slope) { return ((slope + 2) * d - (slope + 3)) * d * d + 1; }
Expr outer_lobe(const Expr& d, double slope) { return slope * (d - 1) * (d - 2) * (d - 2); }

}  // namespace

DType real_type(DType type) { return type == DType::kF64 ? type : DType::kF32; }

Expr real_of(const Size& size, DType type) { return cast(value_of(size), type); }

Expr from_real(const Expr& x, DType type) {
  if (is_float(type)) return x;
  const Expr low = ir::constant(type, ir::lowest(type));
  const Expr high = ir::constant(type, ir::highest(type));
  return select(x <= cast(low, x.type()), low, select(x >= cast(high, x.type()), high, cast(x, type)));
}

Position::Position(const Expr& coordinate) {
  const Expr bounded = select(coordinate > -kFar, select(coordinate < kFar, coordinate, kFar), -kFar);
  whole = to_size(cast(floor(bounded), DType::kI32));
  fraction = bounded - floor(bounded);
}

Size clamped(const Size& coordinate, const Size& extent) { return min(max(coordinate, 0), extent - 1); }

// A condition on the load itself would also apply to the loads behind its coordinates, which taps could then not share.
Expr element_or_zero(const Value& x, Index index) {
  Expr inside = ir::boolean(true);
  for (size_t axis = 2; axis < x.rank(); ++axis) {
    inside = inside & within(index[axis], x.shape()[axis]);
    index[axis] = clamped(index[axis], x.shape()[axis]);
  }
  return select(inside, only_if(below(0, x.count()), x.at(std::move(index))), 0);
}

Size Filter::source(const Position& position, const Size& tap) const { return position.whole + tap + 1 - radius; }

Expr Filter::weight(const Position& position, const Size& tap) const {
  const Expr offset = real_of(tap + 1 - radius, position.fraction.type());
  const Expr distance = select(below(tap, radius), position.fraction - offset, offset - position.fraction);
  if (radius == 1) return 1 - distance;
  return select(within(tap - 1, 2), inner_lobe(distance, slope), outer_lobe(distance, slope));
}

Expr Filter::at(const Expr& distance) const {
  const Expr d = abs(distance);
  if (radius == 1) return select(d < 1, 1 - d, 0);
  return select(d < 1, inner_lobe(d, slope), select(d < 2, outer_lobe(d, slope), 0));
}

Value sum_taps(const Result& result, const Shape& taps, const Term& term, const Finish& finish) {
  const Size count = ir::product(taps);
  if (!count.is_constant() || count.is(0) || count.offset() > kMostWrittenTaps) {
    return reduce(result, Reduction::kSum, taps, term, finish);
  }
  return map(result, [&](const Index& index) {
    Expr sum = term(index, Index(taps.size()));
    for (int64_t tap = 1; tap < count.offset(); ++tap) sum = sum + term(index, ir::unflatten(tap, taps));
    return finish ? finish(index, sum) : sum;
  });
}

}  // namespace ortvk::ops
