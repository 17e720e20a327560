#include "kernels/recurrence/bodies.h"

#include <algorithm>

#include "ir/error.h"
#include "ir/rewrite.h"
#include "kernels/indexing.h"
#include "kernels/syntax.h"

namespace ortvk::kernels {

using ir::Expr;
using ir::Index;
using ir::Size;

namespace {

/// The axes of the node that come before a state's own.
constexpr size_t kStateAxis = 2;

std::string resident_state(const char* copy, size_t state, const std::string& element) {
  return cat("states[", copy, "][", state, "][", element, "]");
}

}  // namespace

RecurrenceBodies::RecurrenceBodies(const Target& target)
    : target_(target),
      node_(target.node()),
      recurrence_(std::get<ir::Recurrence>(node_.op)),
      type_(recurrence_.initial.front().type()),
      state_shape_(node_.shape.begin() + kStateAxis, node_.shape.end()),
      row_axis_(state_shape_.size() - 2),
      workspace_shape_(ir::joined(ir::Shape{2, recurrence_.initial.size()}, state_shape_)),
      along_terms_(runs_along(target, recurrence_.phases.back().terms.front(),
                              node_.shape.size() + recurrence_.phases.size() - 1)) {}

Size RecurrenceBodies::terms() const {
  Size terms = 0;
  for (size_t i = 0; i < recurrence_.phases.size(); ++i) {
    terms += recurrence_.extents[i] * recurrence_.phases[i].terms.size();
  }
  return terms;
}

bool RecurrenceBodies::has_separate_rows() const {
  return std::ranges::all_of(recurrence_.phases,
                             [&](const auto& phase) { return phase.axis + 1 == node_.shape.size(); });
}

void RecurrenceBodies::write(ShaderBuilder& shader, const Layout& layout) const {
  if (bits(type_) == 32) shader.use_subgroups();
  shader.set_workspace({type_, workspace_shape_});
  shader.note_type(type_);
  shader.define("TOTAL", glsl_type(type_));
  shader.define("LANES", layout.lanes);
  shader.define("LANE_STRIDE", along_terms_ ? 1 : layout.threads / layout.lanes);
  shader.define("BLOCK", layout.block);
  shader.define("CHUNKS", layout.resident ? state_shape_.back() : chunks(layout.block));
  define_phases(shader);
  write_initialize(shader, layout);
  for (size_t phase = 0; phase < recurrence_.phases.size(); ++phase) {
    write_accumulate(shader, phase, layout);
    write_update(shader, phase, layout);
  }
  if (layout.resident) write_handover(shader, layout);
}

int64_t RecurrenceBodies::term_width(size_t phase) const {
  return along_terms_ ? width_dividing(recurrence_.extents[phase], natural_width(target_)) : 1;
}

ir::Shape RecurrenceBodies::chunk_shape(int block) const {
  ir::Shape shape = state_shape_;
  shape[row_axis_] = ceil_div(rows(), block);
  return shape;
}

Index RecurrenceBodies::place_of(const Size& chunk, const Size& row, int block) const {
  Index place = ir::unflatten(chunk, chunk_shape(block));
  if (block > 1) place[row_axis_] = place[row_axis_] * block + row;
  return place;
}

Size RecurrenceBodies::chunk_of(Body& body, const Layout& layout) const {
  if (!layout.resident) return body.index("chunk", chunks(layout.block));
  const Size& elements = state_shape_.back();
  const Size first = body.index("group_index()", chunks(1) / elements) * elements;
  return first + body.index("chunk", elements);
}

Expr RecurrenceBodies::exists(const Index& place, int block) const {
  return block == 1 ? ir::boolean(true) : below(place[row_axis_], rows());
}

Index RecurrenceBodies::axes_at(const Size& step, const Index& place, const Size& term) const {
  return ir::joined(ir::joined(Index{step, 0}, place), Index(recurrence_.extents.size(), term));
}

std::vector<Expr> RecurrenceBodies::load_states(const Size& copy, const Index& place) const {
  std::vector<Expr> states;
  for (size_t state = 0; state < recurrence_.initial.size(); ++state) {
    states.push_back(ir::load(kWorkspace, type_, ir::joined(Index{copy, state}, place)));
  }
  return states;
}

std::vector<Expr> RecurrenceBodies::resident_states(Body& body, const char* copy, const std::string& element) const {
  std::vector<Expr> states;
  for (size_t state = 0; state < recurrence_.initial.size(); ++state) {
    states.push_back(body.variable(resident_state(copy, state, element), type_));
  }
  return states;
}

Size RecurrenceBodies::position_of(const Size& copy, size_t state, const Index& place) const {
  return ir::flatten(ir::joined(Index{copy, state}, place), workspace_shape_);
}

void RecurrenceBodies::define_phases(ShaderBuilder& shader) const {
  std::string reductions;
  std::string identities;
  std::string counts;
  std::string terms;
  size_t most_totals = 0;
  for (size_t i = 0; i < recurrence_.phases.size(); ++i) {
    const ir::Recurrence::Phase& phase = recurrence_.phases[i];
    reductions += cat(static_cast<int>(phase.reduction), ",");
    identities += cat(glsl_constant(type_, identity_of(phase.reduction, type_)->constant), ",");
    counts += cat(phase.terms.size(), ",");
    terms += cat(shader.index_parameter(loads(i)), ",");
    most_totals = std::max(most_totals, phase.terms.size());
  }
  shader.define("PHASES", recurrence_.phases.size());
  shader.define("REDUCTIONS", reductions);
  shader.define("IDENTITIES", identities);
  shader.define("TOTAL_COUNTS", counts);
  shader.define("TERMS", terms);
  shader.define("MOST_TOTALS", most_totals);
}

void RecurrenceBodies::write_initialize(ShaderBuilder& shader, const Layout& layout) const {
  Body body(shader, "initialize");
  const Size chunk = chunk_of(body, layout);
  const Index place = place_of(chunk, body.index("row", layout.block), layout.block);
  for (size_t state = 0; state < recurrence_.initial.size(); ++state) {
    const Expr element = instantiate(recurrence_.initial[state], axes_at(0, place));
    if (layout.resident) {
      body.assign(resident_state("0", state, "chunk"), element);
    } else {
      body.store(kWorkspace, position_of(0, state, place), element, exists(place, layout.block));
    }
  }
  body.finish();
}

void RecurrenceBodies::write_accumulate(ShaderBuilder& shader, size_t number, const Layout& layout) const {
  const ir::Recurrence::Phase& phase = recurrence_.phases[number];
  const int64_t width = term_width(number);
  Body body(shader, cat("accumulate", number));
  const Size step = body.index("step", steps());
  const Size copy = body.index("copy", 2);
  const Size chunk = chunk_of(body, layout);
  const Size first = body.index("term", loads(number)) * width;
  for (int row = 0; row < layout.block; ++row) {
    // A row beyond the last repeats it, so that all rows read the weights under one condition.
    Index place = place_of(chunk, row, layout.block);
    if (row > 0) place[row_axis_] = min(place[row_axis_], rows() - 1);
    std::vector<std::vector<Expr>> states;
    for (int64_t lane = 0; lane < width; ++lane) {
      Index source = place;
      source[phase.axis - kStateAxis] = first + lane;
      states.push_back(layout.resident ? resident_states(body, "copy", cat("term * ", width, " + ", lane))
                                       : load_states(copy, source));
    }
    for (size_t i = 0; i < phase.terms.size(); ++i) {
      const std::string name = cat("totals[", row, "][", i, "]");
      Expr total = body.variable(name, type_);
      for (size_t lane = 0; lane < states.size(); ++lane) {
        const Expr term = instantiate(phase.terms[i], axes_at(step, place, first + lane), states[lane]);
        total = combine(phase.reduction, total, term);
      }
      body.assign(name, total);
    }
  }
  body.finish();
}

void RecurrenceBodies::write_update(ShaderBuilder& shader, size_t number, const Layout& layout) const {
  const ir::Recurrence::Phase& phase = recurrence_.phases[number];
  Body body(shader, cat("update", number));
  const Size step = body.index("step", steps());
  const Size copy = body.index("copy", 2);
  const Size chunk = chunk_of(body, layout);
  const Index place = place_of(chunk, body.index("row", layout.block), layout.block);
  const Expr active = exists(place, layout.block);
  std::vector<Expr> locals = layout.resident ? resident_states(body, "copy", "chunk") : load_states(copy, place);
  for (size_t i = 0; i < phase.terms.size(); ++i) locals.push_back(body.variable(cat("row_totals[", i, "]"), type_));
  const size_t kept = number + 1 == recurrence_.phases.size() ? static_cast<size_t>(node_.shape[1].offset()) : 0;
  for (size_t state = 0; state < phase.updates.size(); ++state) {
    const Expr element = instantiate(phase.updates[state], axes_at(step, place), locals);
    if (layout.resident) {
      body.assign(resident_state("1 - copy", state, "chunk"), element);
    } else {
      body.store(kWorkspace, position_of(1 - copy, state, place), element, active);
    }
    if (state >= kept) continue;
    const Index index = ir::joined(Index{step, state}, place);
    body.store(target_.value, ir::flatten(index, node_.shape), epilogue(target_, index, element), active);
  }
  body.finish();
}

void RecurrenceBodies::write_handover(ShaderBuilder& shader, const Layout& layout) const {
  shader.define("STATES", recurrence_.initial.size());
  for (const bool saves : {false, true}) {
    Body body(shader, saves ? "save" : "restore");
    const Size copy = body.index("copy", 2);
    const Index place = place_of(chunk_of(body, layout), 0, 1);
    const std::vector<Expr> states = saves ? resident_states(body, "last", "chunk") : load_states(copy, place);
    for (size_t state = 0; state < states.size(); ++state) {
      if (saves) {
        body.store(kWorkspace, position_of(copy, state, place), states[state]);
      } else {
        body.assign(resident_state("0", state, "chunk"), states[state]);
      }
    }
    body.finish();
  }
}

}  // namespace ortvk::kernels
