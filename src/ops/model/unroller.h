// How many turns of a loop one segment takes.
//
// A fixed, small number of turns is unrolled in place. Otherwise the loop gets segments of its own, each with a power
// of two turns, so that a few programs serve every count. Only turns that keep their shapes, and whose condition is
// constant, share a segment.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "ops/model/slots.h"

namespace ortvk::ops {

class Unroller {
 public:
  Unroller(const Model& model, const Entry& entry, Slots& slots, Segment& segment);

  void start(size_t loop, const Size& trips, std::span<const Value> carried);
  /// At a loop's head, when the segment has `lowered` steps: the next step, or nothing if the segment should end.
  std::optional<size_t> test(size_t loop, size_t lowered);
  /// `values` are the carried ones, then each pile's new rows.
  void end_turn(size_t loop, const Expr& goes_on, std::span<const Value> values);

  /// `run`, an int64, changed by the turn of each loop that is under way.
  Value mixed_with_turns(const Value& run);
  /// Adds the state of those loops.
  void hand_over(Entry& next);

 private:
  struct State {
    Size turn;
    Size trips;
    int64_t turns_here = 0;    ///< That have ended in this segment.
    bool is_in_place = false;  ///< Whether it started here with a fixed, small number of turns.
    bool is_resumed = false;   ///< Whether an earlier segment started it.
    bool keeps_shapes = true;  ///< As far as this segment has seen whole turns.
    bool is_certain = true;    ///< Whether the last turn's condition was always true.
    std::map<Slot, std::vector<Value>> rows;
  };

  [[nodiscard]] std::optional<bool> has_turn(const Loop& loop, const State& state, size_t lowered) const;
  Value turn_of(const Loop& loop, const State& state);
  void add_rows(Slot pile, State& state, const Value& rows);

  const Model& model_;
  Slots& slots_;
  Segment& segment_;
  std::map<size_t, State> states_;  ///< Of the loops that are under way, by number.
};

}  // namespace ortvk::ops
