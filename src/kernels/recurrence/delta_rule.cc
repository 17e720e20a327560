#include <algorithm>
#include <bit>
#include <string>

#include "ir/error.h"
#include "ir/rewrite.h"
#include "kernels/body.h"
#include "kernels/families.h"
#include "kernels/indexing.h"

namespace ortvk::kernels {

using ir::DType;
using ir::Expr;
using ir::Index;
using ir::Size;

namespace {

constexpr int kThreads = 64;
constexpr int64_t kOwnFeatures = 8;
/// Bounds the time of a workgroup, which cannot be sliced.
constexpr int64_t kStepsInPass = 256;

class DeltaRuleKernel final : public Kernel {
 public:
  explicit DeltaRuleKernel(const Target& target)
      : target_(target),
        shape_(target.node().shape),
        rule_(std::get<ir::DeltaRule>(target.node().op)),
        lanes_(std::min<int64_t>(kThreads, static_cast<int64_t>(std::bit_ceil(
                                               static_cast<uint64_t>(((rule_.features - 1) / kOwnFeatures) + 1))))),
        own_(((rule_.features - 1) / lanes_) + 1),
        state_shape_{shape_[0], shape_[1], shape_[3], rule_.features} {
    list({cat("delta/", lanes_, "x", own_), [this] { return build(); }});
  }

 private:
  /// Where a thread is, by its function's arguments.
  struct Place {
    Index head;
    Size column;
    Size first_feature;

    [[nodiscard]] Index axes(const Size& step, const Size& feature, const Size& query = 0) const {
      return {head[0], head[1], 0, column, step, feature, query};
    }
  };

  [[nodiscard]] Place place_in(Body& body) const {
    const Index head = ir::unflatten(body.index("head", shape_[0] * shape_[1]), ir::Shape{shape_[0], shape_[1]});
    return {head, body.index("column", shape_[3]), body.index("lane", lanes_) * own_};
  }

  [[nodiscard]] Variant build() const {
    ShaderBuilder shader(target_, "delta_rule.comp", kThreads);
    shader.use_subgroups();
    shader.set_workspace({DType::kF32, state_shape_});
    const Size groups_in_head = ceil_div(shape_[3], kThreads / lanes_);
    shader.define("TOTAL", std::string("float"));
    shader.define("LANES", lanes_);
    shader.define("LANE_STRIDE", 1);
    shader.define("OWN", own_);
    shader.define("FEATURES", rule_.features);
    shader.define("QUERIES", rule_.queries);
    shader.define("COLUMNS", shape_[3]);
    shader.define("GROUPS_IN_HEAD", groups_in_head);
    shader.define("STEPS", rule_.steps);
    shader.define("STEPS_IN_PASS", kStepsInPass);
    shader.define("RETRIEVES", rule_.rate.defined() ? 1 : 0);
    write_states(shader);
    write_steps(shader);
    shader.repeat(max(ceil_div(rule_.steps, kStepsInPass), 1));
    const Size elements = ir::product(state_shape_);
    const Size flops = elements * min(rule_.steps, kStepsInPass) * (5 + (2 * rule_.queries));
    return {{shader.finish(shape_[0] * shape_[1] * groups_in_head, flops)}, elements * 4};
  }

  /// Fills a function that does something for each of a thread's features, given its number, and whether it exists.
  template <class Write>
  void for_features(Body& body, const Place& place, const Write& write) const {
    for (int64_t i = 0; i < own_; ++i) {
      const Size feature = place.first_feature + i;
      write(cat("[", i, "]"), feature,
            own_ * lanes_ == rule_.features ? ir::boolean(true) : below(feature, rule_.features));
    }
    body.finish();
  }

  void write_states(ShaderBuilder& shader) const {
    for (const std::string name : {"initialize", "resume", "suspend", "store_state"}) {
      Body body(shader, name);
      const Place place = place_in(body);
      for_features(body, place, [&](const std::string& slot, const Size& feature, const Expr& exists) {
        const Index saved{place.head[0], place.head[1], place.column, feature};
        const Index last{place.head[0], place.head[1], (rule_.steps * rule_.queries) + feature, place.column};
        const std::string element = "state" + slot;
        if (name == "initialize") {
          body.assign(element, when(exists, instantiate(rule_.initial, place.axes(0, feature))));
        } else if (name == "resume") {
          body.assign(element, ir::load(kWorkspace, DType::kF32, saved, exists));
        } else if (name == "suspend") {
          body.store(kWorkspace, ir::flatten(saved, state_shape_), body.variable(element, DType::kF32), exists);
        } else {
          body.store(target_.value, ir::flatten(last, shape_),
                     epilogue(target_, last, body.variable(element, DType::kF32)), exists);
        }
      });
    }
  }

  void write_steps(ShaderBuilder& shader) const {
    Body load(shader, "load_step");
    const Place place = place_in(load);
    const Size step = load.index("step", rule_.steps);
    load.assign("value", instantiate(rule_.value, place.axes(step, 0)));
    if (rule_.rate.defined()) load.assign("rate", instantiate(rule_.rate, place.axes(step, 0)));
    for_features(load, place, [&](const std::string& slot, const Size& feature, const Expr& exists) {
      load.assign("keys" + slot, when(exists, instantiate(rule_.key, place.axes(step, feature))));
      load.assign("decays" + slot, when(exists, instantiate(rule_.decay, place.axes(step, feature))));
    });

    Body ask(shader, "load_query");
    const Place asker = place_in(ask);
    const Size asked_step = ask.index("step", rule_.steps);
    const Size query = ask.index("query", rule_.queries);
    for_features(ask, asker, [&](const std::string& slot, const Size& feature, const Expr& exists) {
      ask.assign("queries" + slot, when(exists, instantiate(rule_.query, asker.axes(asked_step, feature, query))));
    });

    Body store(shader, "store_result");
    const Place storer = place_in(store);
    const Size stored_step = store.index("step", rule_.steps);
    const Index index{storer.head[0], storer.head[1],
                      (stored_step * rule_.queries) + store.index("query", rule_.queries), storer.column};
    store.store(target_.value, ir::flatten(index, shape_),
                epilogue(target_, index, store.variable("total", DType::kF32)));
    store.finish();
  }

  Target target_;
  const ir::Shape& shape_;
  const ir::DeltaRule& rule_;
  int64_t lanes_;
  int64_t own_;
  ir::Shape state_shape_;  ///< In the workspace.
};

}  // namespace

std::unique_ptr<Kernel> make_delta_rule(const Target& target) {
  return kernel_for<DeltaRuleKernel, ir::DeltaRule>(target);
}

}  // namespace ortvk::kernels
