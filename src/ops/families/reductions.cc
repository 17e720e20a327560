// Reductions over chosen axes.

#include "ops/math/functions.h"
#include "ops/math/statistics.h"
#include "ops/operator.h"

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

/// An int64 tensor in which `axis` has extent 1. Of equal elements it names the first, or the `last`. NaN is more
/// extreme than any number, in both directions.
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

/// Reads the axes in the ways of all opsets, and hands them to `compute`, whose result keeps them with extent 1.
Lowering over_axes(Attributes& attributes, Value (*compute)(const Value&, const Axes&)) {
  return [compute, listed = attributes.find<Ints>("axes"), keep = attributes.flag("keepdims", true),
          none_if_empty = attributes.flag("noop_with_empty_axes")](Call& call) {
    const Value x = call.input(0);
    const Ints named = call.integers(1, listed).value_or(Ints());
    Axes axes(x.rank(), named.empty() && !none_if_empty);
    for (const int64_t axis : named) axes[normalize_axis(axis, x.rank())] = true;
    const Value y = compute(x, axes);
    return keep ? y : without_axes(y, axes);
  };
}

template <Reduction kReduction>
Lowering Reduce(Attributes& attributes) {
  return over_axes(attributes, [](const Value& x, const Axes& axes) { return reduce_axes(x, axes, kReduction); });
}

/// The type in which a sum is kept when it is not the result, and so may not fit the result's type.
DType sum_type(DType type) { return is_float(type) ? arithmetic_type(type) : widest_integer(type); }

Lowering ReduceMean(Attributes& attributes) {
  return over_axes(attributes, [](const Value& x, const Axes& axes) {
    const DType type = is_float(x.type()) ? x.type() : widest_integer(x.type());
    const auto term = [&](const Index& i) { return cast(x.at(i), arithmetic_type(type)); };
    return cast(mean_of({x.graph(), type, x.shape()}, axes, term), x.type());
  });
}

Lowering ReduceL1(Attributes& attributes) {
  return over_axes(attributes, [](const Value& x, const Axes& axes) {
    return reduce_axes(like(x), axes, Reduction::kSum, [&](const Index& i) { return abs(x.at(i)); });
  });
}

Lowering ReduceSumSquare(Attributes& attributes) {
  return over_axes(attributes, [](const Value& x, const Axes& axes) {
    return reduce_axes(like(x), axes, Reduction::kSum, [&](const Index& i) { return pow(x.at(i), 2); });
  });
}

/// Of a uint64, rounded down. One Newton step from the float32 root is at most 1 too high.
Expr whole_root(const Expr& x) {
  const Expr rough = maximum(cast(sqrt(cast(x, DType::kF32)), DType::kU64), 1);
  const Expr root = (rough + x / rough) >> 1;
  return select(root > x / root, root - 1, root);
}

Lowering ReduceL2(Attributes& attributes) {
  // The squares of 64-bit integers fit no integer type.
  if (bits(attributes.input_type(0)) == 64) attributes.need_float64();
  return over_axes(attributes, [](const Value& x, const Axes& axes) {
    const DType type = bits(x.type()) == 64 ? DType::kF64 : (is_float(x.type()) ? DType::kF32 : DType::kU64);
    return reduce_axes(
        like(x), axes, Reduction::kSum, [&](const Index& i) { return pow(cast(x.at(i), type), 2); },
        [&](const Index&, const Expr& sum) {
          return cast(is_float(type) ? sqrt(sum) : whole_root(sum), arithmetic_type(x.type()));
        });
  });
}

Lowering ReduceLogSum(Attributes& attributes) {
  return over_axes(attributes, [](const Value& x, const Axes& axes) {
    return reduce_axes(
        like(x), axes, Reduction::kSum, [&](const Index& i) { return cast(x.at(i), sum_type(x.type())); },
        [&](const Index&, const Expr& sum) {
          return is_float(x.type()) ? log(sum) : cast(log(cast(sum, DType::kF32)), x.type());
        });
  });
}

Lowering ReduceLogSumExp(Attributes& attributes) {
  return over_axes(attributes, [](const Value& x, const Axes& axes) {
    const bool real = is_float(x.type());
    // Subtracting an infinite maximum would give NaN, and the plain formula is right for it.
    const Value shift = reduce_axes(
        {x.graph(), arithmetic_type(x.type()), x.shape()}, axes, Reduction::kMax,
        [&](const Index& i) { return x.at(i); },
        [](const Index&, const Expr& greatest) { return select(is_inf(greatest), 0, greatest); });
    const auto term = [&](const Index& i) {
      if (real) return exp(x.at(i) - shift.at(i));
      return exp(-cast(cast(shift.at(i), DType::kU64) - cast(x.at(i), DType::kU64), DType::kF32));
    };
    return reduce_axes(like(x), axes, Reduction::kSum, term, [&](const Index& i, const Expr& sum) {
      return real ? shift.at(i) + log(sum) : add_truncating(shift.at(i), log(sum));
    });
  });
}

template <Reduction kExtreme>
Lowering Arg(Attributes& attributes) {
  return [named_axis = attributes.get("axis", 0), keep = attributes.flag("keepdims", true),
          last = attributes.flag("select_last_index")](Call& call) {
    const Value x = call.input(0);
    const size_t axis = normalize_axis(named_axis, x.rank());
    const Value y = position_of_extreme(x, axis, kExtreme, last);
    if (x.shape()[axis] == 0 && y.count() != 0) fail("axis ", axis, " has no elements to choose from");
    return keep ? y : without_axes(y, axis_range(x.rank(), axis, axis + 1));
  };
}

Lowering Hardmax(Attributes& attributes) {
  const bool flattens = attributes.version() < 13;
  return [flattens, named_axis = attributes.get("axis", flattens ? 1 : -1)](Call& call) {
    const Value x = call.input(0);
    const size_t axis = normalize_axis(named_axis, x.rank());
    const Value rows =
        flattens ? reshape(x, with(part(x.shape(), 0, axis + 1), axis, ir::product(part(x.shape(), axis)))) : x;
    const Value hot = position_of_extreme(rows, axis, Reduction::kMax, false);
    const auto element = [&](const Index& index) {
      return cast(equal(hot.at(index), value_of(index[axis])), arithmetic_type(x.type()));
    };
    return reshape(map(like(rows), element), x.shape());
  };
}

}  // namespace

std::vector<Operator> reductions_operators() {
  return {
      {"ArgMax", Since(1), 1, kNumbers, Arg<Reduction::kMax>},
      {"ArgMin", Since(1), 1, kNumbers, Arg<Reduction::kMin>},
      {"Hardmax", Since(1), 1, kReals, Hardmax},
      {"ReduceL1", Since(1), 2, kNumbers, ReduceL1},
      {"ReduceL2", Since(1), 2, kNumbers, ReduceL2},
      {"ReduceLogSum", Since(1), 2, kNumbers, ReduceLogSum},
      {"ReduceLogSumExp", Since(1), 2, kNumbers, ReduceLogSumExp},
      {"ReduceMax", Since(1), 2, kAnyType, Reduce<Reduction::kMax>},
      {"ReduceMean", Since(1), 2, kNumbers, ReduceMean},
      {"ReduceMin", Since(1), 2, kAnyType, Reduce<Reduction::kMin>},
      {"ReduceProd", Since(1), 2, kNumbers, Reduce<Reduction::kProduct>},
      {"ReduceSum", Since(1), 2, kNumbers, Reduce<Reduction::kSum>},
      {"ReduceSumSquare", Since(1), 2, kNumbers, ReduceSumSquare},
  };
}

}  // namespace ortvk::ops
