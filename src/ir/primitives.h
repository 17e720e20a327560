// The few kinds of computation that every operator is lowered to.
//
// A node yields one dense row-major tensor. Its `result` expression gives the element at the loop axes 0 to rank - 1.
// A primitive may add loop axes after those, and hands what it computes to `result` as locals.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "ir/expr.h"
#include "ir/shape.h"

namespace ortvk::ir {

/// A tensor that each run supplies.
struct Input {
  size_t index = 0;
};

/// A weight, known by the hash of its contents or of the computation that made it.
struct Constant {
  Hash key;
};

/// Nothing but `result`: elementwise work, and every way of moving elements, from a transpose to a gather.
struct Map {};

enum class Reduction : uint8_t { kSum, kProduct, kMax, kMin };

/// Local 0 is `term` reduced over further axes of the given extents. Pooling is this too.
struct Reduce {
  Reduction reduction = Reduction::kSum;
  Shape extents;
  Expr term;
  bool may_be_late = false;  ///< Whether a new number of terms is better met by late parameters than by a new plan.
};

/// Norms and softmax. The first `row_rank` axes name a row, and local i is stage i's term reduced over that row.
/// A term may use the locals of earlier stages.
struct Rows {
  struct Stage {
    Reduction reduction = Reduction::kSum;
    Expr term;
  };

  size_t row_rank = 0;
  std::vector<Stage> stages;
};

/// How an operand lies in memory, where it is a matrix of [columns, pitch] along whose lines the sum runs. The operand
/// is a load of floats, or `dequantized` codes.
struct Format {
  DType type = DType::kF32;
  int64_t pitch = 0;
  int64_t width = 0;    ///< The elements in one load. Codes share their zero and their scale within it.
  bool routed = false;  ///< Whether each row has a matrix of its own, which the device picks, as with experts.
  /// Whether each two neighbouring lines take turns, by `kPairedTerms` terms.
  bool paired = false;
  /// The terms of one line that a direct product loads at once. Two lines of them fill a cache line.
  static constexpr int64_t kPairedTerms = 32;

  bool operator==(const Format&) const = default;
};

/// Local 0 is the sum of `a * b` over further axes: a matrix product, or with windowed loads a convolution.
struct Product {
  Shape extents;
  Expr a;
  Expr b;
  bool half = false;            ///< Whether the operands may be rounded to float16.
  bool full_precision = false;  ///< Whether `precision=fp16` leaves it alone, since the model has no product here.
  bool half_sums = false;       ///< Whether short runs of the sum may be float16 too.
  int significand = 24;         ///< The bits of each float32 operand that must be kept, with all of its range.
  /// If not 0, `a` may be rounded to bytes that share a scale in blocks of this many terms, as `b`'s codes do.
  int64_t block = 0;
  /// Whether it has been. Both operands are then `dequantized`, and each code less its zero is a signed byte.
  bool in_blocks = false;
  std::optional<Format> format;  ///< Of `b`, once weights are packed. The columns are the node's last axis.
  // A product of a few rows may have further sums, which are its further locals. They need a format.
  Expr gate;       ///< A second `b`.
  Expr statistic;  ///< Summed as it is. Like `a`, it is the same for all columns.

  [[nodiscard]] bool has_one_sum() const { return !gate.defined() && !statistic.defined(); }
};

/// Which queries of an attention give zeros in place of NaN.
enum class ZeroRows : uint8_t {
  kNone,
  kMasked,  ///< Those whose scores are all minus infinity.
  kNaN,     ///< All whose weights are NaN.
};

/// Local 0 is `softmax(score(query . key)) . value`. The node's shape is [batch..., queries, value features]; axis
/// `rank` runs over the keys and axis `rank + 1` over the features of a query and a key.
struct Attention {
  Size keys;
  int64_t features = 0;
  Expr query;
  Expr key;
  Expr value;
  Expr score;  ///< Scales and masks local 0, the dot product of a query and a key.
  ZeroRows zero_rows = ZeroRows::kNone;
  bool half = false;  ///< As for `Product`.
  /// Both or neither: a query sees the keys in [first_key, end_key), and no key past the last query's end is read.
  /// They lie in [0, keys], and never fall from one query to the next.
  Expr first_key;
  Expr end_key;
  Expr sink;  ///< If defined, the score of a further key whose value is zero.
};

/// A tensor in which `count` places along one axis are replaced, as when a cache gets new rows. Local 0 is the element.
/// If `kept` reads an input in order and the caller gives one buffer for both, only the new places are written.
struct Append {
  size_t axis = 0;
  Size count;
  Expr first;           ///< The first new place, in [0, extent - count]. It depends only on the axes before `axis`.
  Expr fresh;           ///< On `axis` it counts from `first`.
  Expr kept;            ///< The other elements.
  bool clears = false;  ///< Whether nothing after the new places matters. A separate result has zeros there.
  Size used;            ///< No `first + count` exceeds it. It does not steer the device's work.
  const char* overrun = "";  ///< The error if one does after all.
  /// Whether each new place lies apart, as in a paged cache. `axis` is then 0, and `first` counts along it as `fresh`
  /// does. It gives each one's place, or -1 to drop it.
  bool scattered = false;
};

/// Carries a few states, tensors of one shape and float type, through a number of steps. The node's shape is
/// [steps, kept states, state's shape...], and local 0 of its result is that state's element after that step. Only the
/// result may depend on axis 1.
struct Recurrence {
  /// A part of a step, which sees all that the part before it wrote.
  struct Phase {
    Reduction reduction{};
    size_t axis = 0;  ///< The node's axis along which the terms read the states.
    /// Local i is state i's element with the phase's own loop axis in place of `axis`.
    std::vector<Expr> terms;
    /// The new element of each state. The locals are the states' elements, then the terms' totals.
    std::vector<Expr> updates;
  };
  static constexpr size_t kMostPhases = 3;

  Shape extents;  ///< Of the loop axes after the node's own, one for each phase.
  std::vector<Phase> phases;
  std::vector<Expr> initial;  ///< Each state's element before the first step.
};

/// Linear attention. Each step scales the rows of a state of [features, value features] by `decay`, adds the outer
/// product of `key` and a change, and multiplies each of `queries` queries by the state. The change is `value`, or with
/// a `rate` that times what `value` differs by from `key` times the state.
///
/// The node's shape is [batch, heads, steps * queries + features, value features]: the queries' results, and then the
/// last state. Its further axes run over the steps, the features and the queries. Only the result may depend on axis 2.
struct DeltaRule {
  Size steps;
  int64_t features = 0;
  int64_t queries = 1;
  Expr query;
  Expr key;
  Expr value;
  Expr decay;
  Expr rate;          ///< May be undefined.
  Expr initial;       ///< The state's element before the first step.
  bool half = false;  ///< Whether what is multiplied, the state too, may be rounded to float16 for that product.
};

/// Local 0 is `term` reduced along `axis`, up to the element's own place.
struct Scan {
  Reduction reduction = Reduction::kSum;
  size_t axis = 0;
  bool exclusive = false;  ///< Whether the element's own term is left out.
  bool reverse = false;    ///< Whether the scan starts at the far end.
  Expr term;
  Expr restart;  ///< Where it holds, the terms before are forgotten.
};

/// Ranks the candidates of each row by rising key, and those with equal keys by their number. The node's shape is
/// [row..., ranks], with no more ranks than candidates, and local 0 is the int32 number of the candidate of that rank.
struct Sort {
  Size candidates;  ///< The extent of axis `rank`.
  Size words;       ///< The extent of axis `rank + 1`, at least 1. The first word that differs decides.
  Expr key;         ///< A uint32 or a uint64.
};

/// Further axes run over updates, which are numbered in row-major order. Local 0 is the int32 number of the last one
/// whose target is the element, or -1.
struct Scatter {
  Shape extents;
  Expr target;         ///< An int32 position in the node, or -1 for none.
  bool exact = false;  ///< A promise that each element is the target of exactly one update.
};

/// Greedy selection along the last axis. Local 0 is whether the element is kept: it is eligible, conflicts with none
/// that was kept before it, and fewer than `limit` were.
struct Suppress {
  Expr eligible;
  Expr conflict;  ///< Axis `rank` is the place of the earlier element.
  Expr limit;     ///< An int32 that depends on no axis.
};

using Primitive = std::variant<Input, Constant, Map, Reduce, Rows, Product, Attention, Recurrence, Scan, Sort, Scatter,
                               Suppress, Append, DeltaRule>;

/// What reducing nothing gives.
Expr identity_of(Reduction reduction, DType type);
Expr combine(Reduction reduction, const Expr& a, const Expr& b);

/// The part that each of a product's output axes plays in the matrix product. Axes of extent 1 play none.
struct ProductAxes {
  std::vector<size_t> batch;
  std::vector<size_t> rows;
  std::vector<size_t> columns;  ///< They hold the innermost axis, unless that is a batch axis.
  bool swapped = false;         ///< Whether the rows are `b`'s and the columns `a`'s.
};
ProductAxes axes_of(const Product& product, const Shape& shape);

/// Whether there are too few columns to fill a tile, as in a depthwise convolution.
bool is_thin(const ProductAxes& axes, const Shape& shape);

/// The operands of a product or an attention, which each tile loads anew. They come first among the node's expressions.
/// Other primitives have none.
std::vector<Expr> matrix_operands(const Primitive& op);

/// An int32 operand that is `code - zero` where `present` holds, and 0 elsewhere.
struct ByteOperand {
  Expr code;  ///< A load of integers of up to 8 bits.
  Expr zero;  ///< An int32 in their range, which is the same for all terms of a sum.
  Expr present;
};
/// `rank` is the first of the summed axes.
std::optional<ByteOperand> byte_operand(const Expr& operand, size_t rank);

/// Whether those operands may be rounded to float16.
bool rounds_operands(const Primitive& op);

}  // namespace ortvk::ir
