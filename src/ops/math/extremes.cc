#include "ops/math/extremes.h"

#include "ops/math/statistics.h"

namespace ortvk::ops {
namespace {

constexpr uint32_t kSignBit = 0x80000000U;

/// A uint32 that is greater the more extreme `x` is, which has at most 32 bits.
Expr rank_of(const Expr& x, Reduction extreme) {
  Expr rank;
  if (is_float(x.type())) {
    const Expr raw = bitcast(x, DType::kF32, DType::kU32);
    const Expr magnitude = raw & (kSignBit - 1);
    rank = select(raw >= kSignBit, kSignBit - magnitude, kSignBit + magnitude);  // Both zeros get one rank.
  } else {
    rank = is_signed_integer(x.type()) ? cast(x, DType::kU32) ^ kSignBit : cast(x, DType::kU32);
  }
  return select(is_nan(x), UINT32_MAX, extreme == Reduction::kMax ? rank : ~rank);
}

}  // namespace

Value position_of_extreme(const Value& x, size_t axis, Reduction extreme, bool last) {
  const Axes axes = axis_range(x.rank(), axis, axis + 1);
  const Result positions{x.graph(), DType::kI64, x.shape()};
  // A position's priority is greater the more it is preferred. The function is its own inverse.
  const auto priority = [&](const Expr& position) {
    return last ? cast(position, DType::kU32) : cast(position, DType::kU32) ^ INT32_MAX;
  };
  const auto position = [&](const Index&, const Expr& best) { return cast(priority(best), DType::kI64); };

  if (bits(x.type()) <= 32) {
    // One pass finds both: the rank lies in the high half of a word and the priority in the low half.
    const auto key = [&](const Index& index) {
      return cast(rank_of(x.at(index), extreme), DType::kU64) << 32 |
             cast(priority(value_of(index[axis])), DType::kU64);
    };
    return reduce_axes(positions, axes, Reduction::kMax, key, position);
  }
  const Value best = reduce_axes(x, axes, extreme);
  const auto candidate = [&](const Index& index) {
    return select(equal(x.at(index), best.at(index)) | is_nan(x.at(index)), priority(value_of(index[axis])), 0);
  };
  return reduce_axes(positions, axes, Reduction::kMax, candidate, position);
}

}  // namespace ortvk::ops
