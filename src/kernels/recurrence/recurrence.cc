#include <algorithm>
#include <string>
#include <vector>

#include "ir/error.h"
#include "ir/rewrite.h"
#include "kernels/body.h"
#include "kernels/families.h"
#include "kernels/indexing.h"
#include "kernels/syntax.h"

namespace ortvk::kernels {

using ir::Expr;
using ir::Index;
using ir::Size;

namespace {

constexpr int kThreads = 128;
/// Rows that share the loads of a weight, once there are enough elements to fill the device anyway.
constexpr int kBlock = 4;
constexpr int kFewLanes = 8;
constexpr int kManyLanes = 32;

/// The axes of the node that come before a state's own.
constexpr size_t kStateAxis = 2;

/// A state has at least two axes. The one before the last holds its rows, which are a recurrent layer's batch.
class RecurrenceKernel final : public Kernel {
 public:
  explicit RecurrenceKernel(const Target& target)
      : target_(target),
        node_(target.node()),
        recurrence_(std::get<ir::Recurrence>(node_.op)),
        type_(recurrence_.initial.front().type()),
        state_shape_(node_.shape.begin() + kStateAxis, node_.shape.end()),
        row_axis_(state_shape_.size() - 2),
        rows_(state_shape_[row_axis_]),
        workspace_shape_(ir::joined(ir::Shape{2, recurrence_.initial.size()}, state_shape_)) {
    const size_t last = recurrence_.phases.size() - 1;
    along_terms_ = runs_along(target, recurrence_.phases[last].terms.front(), node_.shape.size() + last);
    const Size terms = recurrence_.extents[last] / term_width(last);
    lanes_ = terms.is_constant() && terms.offset() < kManyLanes ? kFewLanes : kManyLanes;
    for (const int block : {1, kBlock}) list({name_of(block), [=, this] { return build(block); }});
  }

  [[nodiscard]] std::vector<Bid> bids(ir::Evaluator& sizes) const override {
    const int64_t threads = sizes.evaluate(ir::product(state_shape_)) / kBlock * lanes_;
    return only(name_of(sizes.evaluate(rows_) >= kBlock && 2 * threads >= target_.tuning.busy_threads() ? kBlock : 1));
  }

 private:
  [[nodiscard]] std::string name_of(int block) const { return cat("recurrence/", lanes_, "x", block); }

  [[nodiscard]] Variant build(int block) const {
    ShaderBuilder shader(target_, "recurrence.comp", kThreads);
    if (bits(type_) == 32) shader.use_subgroups();
    shader.set_workspace({type_, workspace_shape_});
    shader.note_type(type_);
    const Size chunks = ir::product(chunk_shape(block));
    shader.define("TOTAL", glsl_type(type_));
    shader.define("LANES", lanes_);
    shader.define("LANE_STRIDE", along_terms_ ? 1 : kThreads / lanes_);
    shader.define("BLOCK", block);
    shader.define("CHUNKS", chunks);
    define_phases(shader);
    write_initialize(shader, block);
    const size_t phases = recurrence_.phases.size();
    Size terms = 0;
    for (size_t phase = 0; phase < phases; ++phase) {
      write_accumulate(shader, phase, block);
      write_update(shader, phase, block);
      terms += recurrence_.extents[phase] * recurrence_.phases[phase].terms.size();
    }
    shader.repeat(node_.shape[0] * phases + 1);
    return {{shader.finish(ceil_div(chunks, kThreads / lanes_), ir::product(state_shape_) * terms * 2 / phases)},
            ir::product(workspace_shape_) * byte_size(type_, 1)};
  }

  [[nodiscard]] int64_t term_width(size_t phase) const {
    return along_terms_ ? width_dividing(recurrence_.extents[phase], natural_width(target_)) : 1;
  }

  [[nodiscard]] ir::Shape chunk_shape(int block) const {
    ir::Shape shape = state_shape_;
    shape[row_axis_] = ceil_div(rows_, block);
    return shape;
  }

  /// The coordinates in a state of one row of a chunk. The row may lie beyond the last.
  [[nodiscard]] Index place_of(const Size& chunk, const Size& row, int block) const {
    Index place = ir::unflatten(chunk, chunk_shape(block));
    if (block > 1) place[row_axis_] = place[row_axis_] * block + row;
    return place;
  }

  [[nodiscard]] Expr exists(const Index& place, int block) const {
    return block == 1 ? ir::boolean(true) : below(place[row_axis_], rows_);
  }

  /// All loop axes, with each phase's own at `term`.
  [[nodiscard]] Index axes_at(const Size& step, const Index& place, const Size& term = 0) const {
    return ir::joined(ir::joined(Index{step, 0}, place), Index(recurrence_.extents.size(), term));
  }

  [[nodiscard]] std::vector<Expr> load_states(const Size& copy, const Index& place) const {
    std::vector<Expr> states;
    for (size_t state = 0; state < recurrence_.initial.size(); ++state) {
      states.push_back(ir::load(kWorkspace, type_, ir::joined(Index{copy, state}, place)));
    }
    return states;
  }

  [[nodiscard]] Size position_of(const Size& copy, size_t state, const Index& place) const {
    return ir::flatten(ir::joined(Index{copy, state}, place), workspace_shape_);
  }

  void define_phases(ShaderBuilder& shader) const {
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
      terms += cat(shader.index_parameter(recurrence_.extents[i] / term_width(i)), ",");
      most_totals = std::max(most_totals, phase.terms.size());
    }
    shader.define("PHASES", recurrence_.phases.size());
    shader.define("REDUCTIONS", reductions);
    shader.define("IDENTITIES", identities);
    shader.define("TOTAL_COUNTS", counts);
    shader.define("TERMS", terms);
    shader.define("MOST_TOTALS", most_totals);
  }

  void write_initialize(ShaderBuilder& shader, int block) const {
    Body body(shader, "initialize");
    const Size chunk = body.index("chunk", ir::product(chunk_shape(block)));
    const Index place = place_of(chunk, body.index("row", block), block);
    for (size_t state = 0; state < recurrence_.initial.size(); ++state) {
      const Expr element = instantiate(recurrence_.initial[state], axes_at(0, place));
      body.store(kWorkspace, position_of(0, state, place), element, exists(place, block));
    }
    body.finish();
  }

  void write_accumulate(ShaderBuilder& shader, size_t number, int block) const {
    const ir::Recurrence::Phase& phase = recurrence_.phases[number];
    const int64_t width = term_width(number);
    Body body(shader, cat("accumulate", number));
    const Size step = body.index("step", node_.shape[0]);
    const Size copy = body.index("copy", 2);
    const Size chunk = body.index("chunk", ir::product(chunk_shape(block)));
    const Size first = body.index("term", recurrence_.extents[number] / width) * width;
    for (int row = 0; row < block; ++row) {
      // A row beyond the last repeats it, so that all rows read the weights under one condition.
      Index place = place_of(chunk, row, block);
      if (row > 0) place[row_axis_] = min(place[row_axis_], rows_ - 1);
      for (size_t i = 0; i < phase.terms.size(); ++i) {
        const std::string name = cat("totals[", row, "][", i, "]");
        Expr total = body.variable(name, type_);
        for (int64_t lane = 0; lane < width; ++lane) {
          Index source = place;
          source[phase.axis - kStateAxis] = first + lane;
          const Expr term = instantiate(phase.terms[i], axes_at(step, place, first + lane), load_states(copy, source));
          total = combine(phase.reduction, total, term);
        }
        body.assign(name, total);
      }
    }
    body.finish();
  }

  void write_update(ShaderBuilder& shader, size_t number, int block) const {
    const ir::Recurrence::Phase& phase = recurrence_.phases[number];
    Body body(shader, cat("update", number));
    const Size step = body.index("step", node_.shape[0]);
    const Size copy = body.index("copy", 2);
    const Size chunk = body.index("chunk", ir::product(chunk_shape(block)));
    const Index place = place_of(chunk, body.index("row", block), block);
    const Expr active = exists(place, block);
    std::vector<Expr> locals = load_states(copy, place);
    for (size_t i = 0; i < phase.terms.size(); ++i) locals.push_back(body.variable(cat("row_totals[", i, "]"), type_));
    const size_t kept = number + 1 == recurrence_.phases.size() ? static_cast<size_t>(node_.shape[1].offset()) : 0;
    for (size_t state = 0; state < phase.updates.size(); ++state) {
      const Expr element = instantiate(phase.updates[state], axes_at(step, place), locals);
      body.store(kWorkspace, position_of(1 - copy, state, place), element, active);
      if (state >= kept) continue;
      const Index index = ir::joined(Index{step, state}, place);
      body.store(target_.value, ir::flatten(index, node_.shape), epilogue(target_, index, element), active);
    }
    body.finish();
  }

  Target target_;
  const ir::Node& node_;
  const ir::Recurrence& recurrence_;
  ir::DType type_;
  ir::Shape state_shape_;
  size_t row_axis_;
  Size rows_;
  ir::Shape workspace_shape_;
  bool along_terms_ = false;
  int lanes_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> make_recurrence(const Target& target) {
  return kernel_for<RecurrenceKernel, ir::Recurrence>(target);
}

}  // namespace ortvk::kernels
