// The primitives in which the order of elements matters: scans, sorts, scatters and selections.
#pragma once

#include <functional>
#include <vector>

#include "ops/operator.h"

namespace ortvk::ops {

struct ScanOrder {
  size_t axis = 0;
  bool exclusive = false;  ///< Whether an element's own term is left out.
  bool reverse = false;
};

/// Reduces the terms along an axis, up to each element. Where `restart` holds, the terms before are forgotten.
Value scan(const Result& result, Reduction reduction, const ScanOrder& order, const Element& term,
           const Finish& finish = {}, const Element& restart = {});

/// An unsigned integer that rises with `x`. The two zeros are equal, and all NaNs are, above infinity.
Expr sort_key(const Expr& x);

/// A stable sort. The result is [row..., ranks], with no more ranks than `candidates`, and its totals are the int32
/// numbers of the candidates by rising key. `key` takes the row and {candidate, word}; the first word that differs
/// decides.
Value sort(const Result& result, const Size& candidates, const Size& words, const Term& key, const Finish& finish = {});

/// Something of the item with a given number.
using Item = std::function<Expr(const Size&)>;

/// Gives, as int32, the number of the last update whose target is each of `elements`, or -1. A target is an int32, in
/// range or else -1 for none.
Value last_updates(ir::Graph& graph, const Size& elements, const Size& updates, const Item& target);
/// The same, and faster, where each element is sure to be the target of exactly one update.
Value only_updates(ir::Graph& graph, const Size& elements, const Size& updates, const Item& target);

/// Greedy selection along the last axis, as bool: an element is kept if it is eligible, conflicts with none that was
/// kept before it, and fewer than the int32 `limit` were. `conflict` takes the indices of an element and an earlier
/// one.
Value suppress(ir::Graph& graph, const Shape& shape, const Element& eligible, const Term& conflict, const Expr& limit);

struct Selection {
  Value numbers;  ///< Of the chosen items, rising, as int32. How many there are is known from here on.
  Value tally;    ///< For each item, how many were chosen up to and with it, as int32.
  std::vector<Value> carried;
};

/// Finds the items for which `chosen` holds. It waits for the device to count them, so as with `Call::read_back`,
/// pass along as `carried` what is needed afterwards and costly to compute twice.
Selection select_where(Call& call, const Size& items, const Item& chosen, std::vector<Value> carried = {});

/// An element of a tensor of int32 numbers, as a coordinate.
inline Size number_at(const Value& numbers, Index index) { return to_size(numbers.at(std::move(index))); }
inline Expr as_int32(const Size& size) { return cast(value_of(size), DType::kI32); }

}  // namespace ortvk::ops
