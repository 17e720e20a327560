// Recurrent layers: a dispatch for each step, or for a small layer many steps in one.
#include <algorithm>
#include <array>
#include <bit>
#include <string>
#include <vector>

#include "ir/error.h"
#include "kernels/families.h"
#include "kernels/indexing.h"
#include "kernels/recurrence/bodies.h"

namespace ortvk::kernels {

using ir::Size;

namespace {

constexpr int kThreads = 128;
constexpr int kFewLanes = 8;
constexpr int kManyLanes = 32;

/// The more rows there are, the more of them share the loads of a weight, and the fewer threads share a sum.
struct Blocking {
  int block = 1;
  int most_lanes = kManyLanes;
  double least_busy = 0;  ///< The share of the device's busy threads that it must fill.
};
constexpr std::array<Blocking, 4> kBlockings{{{8, 16, 0.9}, {4, 16, 0.9}, {4, kManyLanes, 0.5}, {}}};

/// In a step of one row. One workgroup takes as long for more as the whole device takes for a dispatch.
constexpr int64_t kMostResidentTerms = 1 << 16;
constexpr int kResidentLanes = 4;
constexpr int kMostThreads = 512;
/// So many steps hide the cost of their dispatch, and stay far below the system's watchdog.
constexpr int64_t kStepsInPass = 64;
/// Fewer do not repay one workgroup's first reading of all the weights.
constexpr int64_t kFewestResidentSteps = 4;

class RecurrenceKernel final : public Kernel {
 public:
  explicit RecurrenceKernel(const Target& target) : target_(target), bodies_(target) {
    const Size loads = bodies_.loads(bodies_.recurrence().phases.size() - 1);
    lanes_ = loads.is_constant() && loads.offset() < kManyLanes ? kFewLanes : kManyLanes;
    for (const Blocking& each : kBlockings) {
      const auto is_listed = [&](const Candidate& candidate) { return candidate.name == name_of(each); };
      if (std::ranges::none_of(candidates(), is_listed)) list({name_of(each), [=, this] { return build(each); }});
    }
    const Size terms = bodies_.terms() * bodies_.state_shape().back();
    if (bodies_.has_separate_rows() && terms.is_constant() && terms.offset() > 0 &&
        terms.offset() <= kMostResidentTerms) {
      resident_ = list({cat("recurrence.resident/", kResidentLanes), [this] { return build_resident(); }});
    }
  }

  [[nodiscard]] std::vector<Bid> bids(ir::Evaluator& sizes) const override {
    if (resident_ != nullptr && sizes.evaluate(bodies_.steps()) >= kFewestResidentSteps) return {{resident_}};
    const int64_t rows = sizes.evaluate(bodies_.rows());
    const int64_t elements = sizes.evaluate(bodies_.chunks(1));
    std::vector<Bid> bids;  // The later ones in case the first spills.
    for (const Blocking& each : kBlockings) {
      const auto threads = static_cast<double>(elements * lanes_of(each)) / each.block;
      if (rows >= each.block && threads >= each.least_busy * static_cast<double>(target_.tuning.busy_threads())) {
        bids.push_back(only(name_of(each)).front());
      }
    }
    return bids.empty() ? only(name_of(kBlockings.back())) : bids;
  }

 private:
  [[nodiscard]] int lanes_of(const Blocking& blocking) const { return std::min(lanes_, blocking.most_lanes); }
  [[nodiscard]] std::string name_of(const Blocking& blocking) const {
    return cat("recurrence/", lanes_of(blocking), "x", blocking.block);
  }
  [[nodiscard]] Size flops_in_step() const { return bodies_.chunks(1) * bodies_.terms() * 2; }

  [[nodiscard]] Variant build(const Blocking& blocking) const {
    ShaderBuilder shader(target_, "recurrence.comp", kThreads);
    bodies_.write(shader, {kThreads, lanes_of(blocking), blocking.block});
    const size_t phases = bodies_.recurrence().phases.size();
    shader.repeat(bodies_.steps() * phases + 1);
    const Size groups = ceil_div(bodies_.chunks(blocking.block), kThreads / lanes_of(blocking));
    return {{shader.finish(groups, flops_in_step() / phases)}, bodies_.workspace_bytes()};
  }

  [[nodiscard]] Variant build_resident() const {
    const Size& elements = bodies_.state_shape().back();
    const auto wanted = static_cast<int>(std::bit_ceil(static_cast<uint64_t>(elements.offset() * kResidentLanes)));
    const int threads = workgroup_size(target_.capabilities, std::clamp(wanted, kThreads, kMostThreads));
    ShaderBuilder shader(target_, "recurrence_resident.comp", threads);
    bodies_.write(shader, {threads, kResidentLanes, 1, true});
    shader.define("STEPS", bodies_.steps());
    shader.define("STEPS_IN_PASS", kStepsInPass);
    shader.repeat(ceil_div(bodies_.steps(), kStepsInPass));
    const Size flops = flops_in_step() * min(bodies_.steps(), kStepsInPass);
    return {{shader.finish(bodies_.chunks(1) / elements, flops)}, bodies_.workspace_bytes()};
  }

  Target target_;
  RecurrenceBodies bodies_;
  int lanes_ = 0;
  const Candidate* resident_ = nullptr;
};

}  // namespace

std::unique_ptr<Kernel> make_recurrence(const Target& target) {
  return kernel_for<RecurrenceKernel, ir::Recurrence>(target);
}

}  // namespace ortvk::kernels
