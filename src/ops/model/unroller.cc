#include "ops/model/unroller.h"

#include <algorithm>
#include <bit>

#include "ir/error.h"
#include "ir/trace.h"
#include "ops/views.h"

namespace ortvk::ops {
namespace {

/// Of one segment. They bound the time to compile it.
constexpr size_t kMostSteps = 4096;
constexpr size_t kMostTurns = 256;

int64_t most_turns(const Loop& loop) {
  return static_cast<int64_t>(std::clamp<size_t>(kMostSteps / (loop.tail - loop.head + 1), 1, kMostTurns));
}

Value scalar(ir::Graph& graph, const Expr& element) {
  return map({graph, DType::kI64, {}}, [&](const Index&) { return element; });
}

}  // namespace

Unroller::Unroller(const Model& model, const Entry& entry, Slots& slots, Segment& segment)
    : model_(model), slots_(slots), segment_(segment) {
  for (size_t i = 0; i < model.loops.size(); ++i) {
    const Loop& loop = model.loops[i];
    if (entry.step < loop.head || entry.step > loop.tail) continue;
    states_[i] = {.turn = slots.counter(loop.turn),
                  .trips = slots.counter(loop.trips),
                  .is_resumed = true,
                  .keeps_shapes = entry.step == loop.head};
  }
}

void Unroller::start(size_t loop, const Size& trips, std::span<const Value> carried) {
  const Loop& own = model_.loops[loop];
  states_[loop] = {.trips = max(trips, 0), .is_in_place = trips.is_constant() && trips.offset() <= most_turns(own)};
  for (size_t i = 0; i < carried.size(); ++i) slots_.define(own.carried[i], carried[i]);
}

std::optional<bool> Unroller::has_turn(const Loop& loop, const State& state, size_t lowered) const {
  if (lowered == 0) return state.turn < state.trips;
  if (state.is_in_place && state.trips.is_constant() && state.turn >= state.trips) return false;
  if (!state.keeps_shapes || !state.is_certain) return std::nullopt;
  const int64_t done = state.turns_here;
  // The limit also holds for loops within loops.
  if (done > 0 && lowered > 2 * kMostSteps) return std::nullopt;
  if (state.is_in_place) return true;
  if (done == 0) return std::nullopt;
  const bool goes_on = !std::has_single_bit(static_cast<uint64_t>(done)) ||
                       (2 * done <= most_turns(loop) && state.turn + done <= state.trips);
  return goes_on ? std::optional(true) : std::nullopt;
}

std::optional<size_t> Unroller::test(size_t loop, size_t lowered) {
  const Loop& own = model_.loops[loop];
  State& state = states_.at(loop);
  const std::optional<bool> enters = has_turn(own, state, lowered);
  if (!enters) return std::nullopt;
  if (*enters) {
    slots_.define(own.first_own, turn_of(own, state));
    return own.head + 1;
  }
  for (const Slot pile : own.piles) {
    if (slots_.was_left(pile)) continue;
    const std::vector<Value>& rows = state.rows[pile];
    slots_.define(pile, rows.empty() ? scalar(segment_.graph, value_of(Size(0))) : concat(rows, 0));
  }
  states_.erase(loop);
  return own.tail + 1;
}

/// The device reads an earlier segment's counter from memory. As a parameter it would need a plan for each turn.
Value Unroller::turn_of(const Loop& loop, const State& state) {
  if (!state.is_resumed) return scalar(segment_.graph, value_of(state.turn));
  const Value first = slots_.value_of(loop.turn);
  return state.turns_here == 0 ? first : scalar(segment_.graph, first.only() + state.turns_here);
}

void Unroller::add_rows(Slot pile, State& state, const Value& rows) {
  std::vector<Value>& added = state.rows[pile];
  if (!added.empty() || slots_.was_left(pile)) {
    const Shape first = part((added.empty() ? slots_.value_of(pile) : added.front()).shape(), 1);
    const Shape own = part(rows.shape(), 1);
    if (own != first) {
      ir::Evaluator& sizes = ir::Trace::current()->values();
      const auto fixed = [&](const Shape& shape) {
        const std::vector<int64_t> extents = sizes.evaluate(shape);
        return Shape(extents.begin(), extents.end());
      };
      fail("a scan output has the shape ", fixed(own), " in turn ", sizes.evaluate(state.turn), ", but ", fixed(first),
           " in the first");
    }
  }
  added.push_back(rows);
}

void Unroller::end_turn(size_t loop, const Expr& goes_on, std::span<const Value> values) {
  const Loop& own = model_.loops[loop];
  State& state = states_.at(loop);
  for (size_t i = 0; i < own.piles.size(); ++i) add_rows(own.piles[i], state, values[own.carried.size() + i]);
  for (size_t i = 0; i < own.carried.size(); ++i) {
    state.keeps_shapes = state.keeps_shapes && slots_.value_of(own.carried[i]).shape() == values[i].shape();
    slots_.define(own.carried[i], values[i]);
  }
  slots_.forget(own.first_own, own.end_own);
  slots_.forget(std::ssize(model_.last_use), INT64_MAX);  // What was read back.
  state.turn += 1;
  ++state.turns_here;
  state.is_certain = goes_on.is(1);
  if (!state.is_certain) state.trips = to_size(select(goes_on, value_of(state.trips), 0));
}

Value Unroller::mixed_with_turns(const Value& run) {
  constexpr int64_t kOddFactor = 0x2545F4914F6CDD1D;
  Value mixed = run;
  for (const auto& [loop, state] : states_) {
    mixed = scalar(segment_.graph, mixed.only() * kOddFactor + turn_of(model_.loops[loop], state).only());
  }
  return mixed;
}

void Unroller::hand_over(Entry& next) {
  for (const auto& [number, state] : states_) {
    const Loop& loop = model_.loops[number];
    for (const auto& [slot, count] : {std::pair{loop.turn, state.turn}, {loop.trips, state.trips}}) {
      segment_.counters[slot] = count;
      next.shapes[slot] = {};
    }
    for (const auto& [pile, rows] : state.rows) {
      slots_.add_output(pile, concat(rows, 0));
      segment_.piled.insert(pile);
      next.shapes[pile] = slots_.dimensions_of(rows.front().shape());
      next.shapes[pile].front() = {};
    }
    // Extents that were fixed in one turn would ask for a program in each.
    for (size_t i = 0; i < loop.carried.size() && next.step == loop.head && !state.keeps_shapes; ++i) {
      next.shapes[loop.carried[i]] = loop.carried_shapes[i];
    }
  }
}

}  // namespace ortvk::ops
