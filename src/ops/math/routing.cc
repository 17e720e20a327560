#include "ops/math/routing.h"

#include "ops/math/ordering.h"

namespace ortvk::ops {
namespace {

constexpr int64_t kTileRows = 32;
/// With fewer rows for each expert, grouping would save less than its padding costs.
constexpr int64_t kLeastRows = 2;

}  // namespace

Routing::Routing(const Value& logits, int64_t choices)
    : chosen_(sort(
          {logits.graph(), DType::kI32, {logits.extent(0), choices}}, logits.extent(1), 1,
          // Of equal ones the last wins, as on the CPU provider.
          [&](const Index& row, const Index& k) { return ~sort_key(logits.at({row[0], logits.extent(1) - 1 - k[0]})); },
          [&](const Index&, const Expr& number) { return as_int32(logits.extent(1) - 1) - number; })),
      rows_(chosen_.shape()) {
  const int64_t experts = logits.extent(1).fix();
  if (chosen_.count() <= kLeastRows * experts) return;
  rows_ = {(chosen_.count() + (experts * (kTileRows - 1))) / kTileRows, kTileRows};
  groups_ = group(experts);
}

Routing::Groups Routing::group(int64_t experts) const {
  const Size pairs = chosen_.count();
  const Size choices = chosen_.extent(1);
  const auto numbers = [&](Shape shape) { return Result{chosen_.graph(), DType::kI32, std::move(shape)}; };
  const auto expert_of = [&](const Size& pair) { return chosen_.at({pair / choices, pair % choices}); };
  const Value ranks = scan(numbers({experts, pairs}), Reduction::kSum, {.axis = 1},
                           [&](const Index& i) { return cast(equal(expert_of(i[1]), as_int32(i[0])), DType::kI32); });
  const Value first_tiles = scan(numbers({experts}), Reduction::kSum, {.exclusive = true}, [&](const Index& i) {
    return (ranks.at({i[0], pairs - 1}) + (kTileRows - 1)) / kTileRows;
  });
  const Value places = map(numbers({pairs}), [&](const Index& i) {
    const Size expert = to_size(expert_of(i[0]));
    return (first_tiles.at({expert}) * kTileRows) + ranks.at({expert, i[0]}) - 1;
  });
  const Value sources =
      last_updates(chosen_.graph(), ir::product(rows_), pairs, [&](const Size& pair) { return places.at({pair}); });
  // A padding row repeats the first token, and nothing reads its result.
  const Value tokens = map(numbers(rows_), [&](const Index& i) {
    return maximum(sources.at({ir::flatten(i, rows_)}), 0) / as_int32(choices);
  });
  const Value owners = reduce(numbers({rows_[0]}), Reduction::kMax, {experts}, [&](const Index& i, const Index& k) {
    return select(first_tiles.at(k) <= as_int32(i[0]), as_int32(k[0]), 0);
  });
  return {places, tokens, owners};
}

Size Routing::token(const Index& row) const { return groups_ ? number_at(groups_->tokens, {row[0], row[1]}) : row[0]; }

Size Routing::expert(const Index& row) const {
  return groups_ ? number_at(groups_->experts, {row[0]}) : number_at(chosen_, {row[0], row[1]});
}

Index Routing::row_of(const Size& token, const Size& choice) const {
  if (!groups_) return {token, choice};
  const Expr place = groups_->places.at({(token * chosen_.extent(1)) + choice});
  return {to_size(place / kTileRows), to_size(place % kTileRows)};
}

}  // namespace ortvk::ops
