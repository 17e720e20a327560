// Flash attention: a workgroup takes a tile of queries through all the keys, with an online softmax.
#include <algorithm>
#include <array>
#include <vector>

#include "ir/error.h"
#include "ir/rewrite.h"
#include "kernels/attention/bodies.h"
#include "kernels/families.h"

namespace ortvk::kernels {

using ir::Expr;
using ir::Size;

namespace {

constexpr int kPortableThreads = 128;
constexpr int kPortableLanes = 16;
/// A thread's addresses, softmax and temporaries.
constexpr int64_t kOtherRegisters = 48;
/// With so many in a thread's matrices, the next keys and values would spill while they wait in registers.
constexpr int64_t kCrowdedRegisters = 160;
/// Of a query and a value together.
constexpr int64_t kNarrowFeatures = 128;
/// Of the direct tier's two smaller tilings.
constexpr int kTileQueries = 64;

struct Tiling {
  bool on_matrices = false;
  int threads = 0;
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t key_depth = 0;  ///< The features, with their padding.
  int64_t value_depth = 0;
  bool direct = false;    ///< Whether the scores stay in registers.
  bool lean = false;      ///< Whether the queries stay in shared memory, and no loads run ahead.
  int64_t registers = 0;  ///< Of one thread, as an estimate. 0 for the direct tier.

  [[nodiscard]] const char* tier() const { return direct ? "direct" : (on_matrices ? "staged" : "portable"); }
  [[nodiscard]] int64_t width() const { return on_matrices ? 8 : 4; }
  [[nodiscard]] int64_t score_width() const { return on_matrices ? 8 : 1; }
};

/// For few keys, for many keys, and for many queries too, as far as they fit.
std::vector<Tiling> direct_tilings(const gpu::Capabilities& device, int64_t features, int64_t value_features) {
  std::vector<Tiling> tilings;
  if (device.matrix_order == gpu::MatrixOrder::kUnknown || !device.matrix_attention) return tilings;
  // Many queries share a tile's keys in one team while their totals fit its registers, and else in more teams.
  const int large_threads = features + value_features <= kNarrowFeatures ? 128 : 256;
  for (const auto& [threads, queries, keys] :
       {std::array{128, kTileQueries, 32}, {128, kTileQueries, 64}, {large_threads, 128, 64}}) {
    if (!tilings.empty() && features + value_features > 256) break;
    const Tiling tiling{
        true, threads, queries, keys, ir::round_up(features, 16).offset(), ir::round_up(value_features, 16).offset(),
        true};
    const int64_t halves =
        std::max(keys * (tiling.key_depth + tiling.value_depth + 16), queries * (tiling.key_depth + 8));
    const int emulation_bytes = device.matrix_order == gpu::MatrixOrder::kEmulatedQuads ? threads * 32 : 0;
    if (device.allows_workgroup(threads, halves * 2 + emulation_bytes)) tilings.push_back(tiling);
  }
  return tilings;
}

/// The largest first, as with the next.
std::vector<Tiling> staged_tilings(const gpu::Capabilities& device, int64_t features, int64_t value_features) {
  constexpr int kSubgroups = 4;
  std::vector<Tiling> tilings;
  if (!device.matrix || !device.matrix_attention || device.subgroup_size % device.matrix->m != 0) return tilings;
  const auto [m, n, k] = *device.matrix;
  Tiling tiling{true, kSubgroups * device.subgroup_size,  int64_t{kSubgroups} * m,
                0,    ir::round_up(features, k).offset(), ir::round_up(value_features, n).offset()};
  const int64_t fewest_keys = std::max({n, k, 8 * device.subgroup_size / m});
  for (tiling.keys = std::max<int64_t>(int64_t{4} * n, fewest_keys); tiling.keys >= fewest_keys; tiling.keys /= 2) {
    const int64_t operands = tiling.keys * (tiling.key_depth + tiling.value_depth + 16) * 2;
    const int64_t strips = tiling.queries * std::max((tiling.keys + 4) * 4, (tiling.keys + 8) * 2 + int64_t{n + 4} * 4);
    const int64_t queries = tiling.queries * (tiling.key_depth + 8) * 2;
    Tiling lean = tiling;
    lean.lean = true;
    lean.registers = m * (tiling.value_depth + tiling.keys) / device.subgroup_size + kOtherRegisters;
    tiling.registers = lean.registers + m * tiling.key_depth / 2 / device.subgroup_size +
                       tiling.keys * (tiling.key_depth + tiling.value_depth) / 2 / tiling.threads;
    if (device.allows_workgroup(tiling.threads, std::max(operands + strips, queries))) tilings.push_back(tiling);
    if (device.allows_workgroup(tiling.threads, operands + strips + queries)) tilings.push_back(lean);
  }
  return tilings;
}

std::vector<Tiling> portable_tilings(const gpu::Capabilities& device, int64_t features, int64_t value_features) {
  std::vector<Tiling> tilings;
  for (const auto& [queries, keys] : {std::pair{32, 64}, {32, 32}, {16, 16}, {8, 16}}) {
    Tiling tiling{false,
                  kPortableThreads,
                  queries,
                  keys,
                  ir::round_up(features, 4).offset(),
                  ir::round_up(value_features, 4).offset()};
    const int64_t floats =
        queries * (tiling.key_depth + keys) + keys * (std::max(tiling.key_depth, tiling.value_depth) + 4);
    const int64_t own_keys = keys / kPortableLanes;
    const int64_t own_totals = ir::round_up(tiling.value_depth, int64_t{4} * kPortableLanes).offset() / kPortableLanes;
    tiling.registers = queries * kPortableLanes / kPortableThreads * (own_keys + own_totals + 4) + 4 * own_keys +
                       keys * tiling.value_depth / kPortableThreads + kOtherRegisters;
    if ((floats + kPortableThreads) * 4 <= device.shared_bytes) tilings.push_back(tiling);
  }
  return tilings;
}

class AttentionKernel final : public Kernel {
 public:
  /// The tilings are of one tier.
  AttentionKernel(const Target& target, const std::vector<Tiling>& tilings)
      : target_(target), bodies_(target), batches_(bodies_.batches()), last_(tilings.back()) {
    const std::string family = cat("attention.", last_.tier());
    if (last_.on_matrices) need(family);
    for (const Tiling& tiling : tilings) {
      list({cat(family, "/", tiling.queries, "x", tiling.keys, tiling.lean ? "/lean" : ""),
            [=, this] { return build(tiling); }});
    }
    const auto is_for_each_query = [&](const Expr& load) {
      return load.dependence().on_axis(target.node().shape.size() - 2);
    };
    reads_square_mask_ = std::ranges::any_of(ir::loads_in(bodies_.attention().score), is_for_each_query);
  }

  [[nodiscard]] std::vector<Bid> bids(ir::Evaluator& sizes) const override {
    if (!last_.direct) return all_from(candidates().front().name);
    if (sizes.evaluate(bodies_.attention().keys) <= target_.tuning.few_keys) return Kernel::bids(sizes);
    const int64_t units = target_.tuning.compute_units;
    const auto workgroups = [&](int64_t queries) {
      return sizes.evaluate(batches_) * ir::ceil_div(sizes.evaluate(bodies_.queries()), queries).offset();
    };
    const bool is_busy = workgroups(last_.queries) * 2 >= 3 * units;
    // With narrow heads, a unit holds three workgroups of the first tiling and two of the others. More of them hide
    // the wait for a mask, and need no second round.
    const bool is_narrow = last_.key_depth + last_.value_depth <= kNarrowFeatures;
    const bool needs_more = workgroups(kTileQueries) > 2 * units && (reads_square_mask_ || !is_busy);
    if (is_narrow && needs_more && !bodies_.attention().end_key.defined()) return Kernel::bids(sizes);
    const auto place = std::min<std::ptrdiff_t>(is_busy ? 2 : 1, std::ssize(candidates()) - 1);
    return {{&*std::next(candidates().begin(), place)}, {&candidates().front()}};
  }

  [[nodiscard]] bool yields_to_next() const override { return last_.on_matrices; }

 private:
  [[nodiscard]] Variant build(const Tiling& tiling) const {
    ShaderBuilder shader(target_, cat("attention_", tiling.tier(), ".comp"), tiling.threads);
    if (tiling.on_matrices) {
      shader.use_matrices();
      shader.define("LEAN", tiling.lean);
      const int64_t down = tiling.queries * 2 / tiling.threads;
      shader.define("MATRICES_DOWN", down);
      const int64_t in_matrices = down * (tiling.key_depth / 2 + tiling.value_depth + tiling.keys) / 2;
      shader.define("LOADS_AHEAD", in_matrices < kCrowdedRegisters);
    } else {
      shader.use_subgroups();
      shader.define("LANES", kPortableLanes);
      shader.define("OWN_QUERIES", tiling.queries * kPortableLanes / kPortableThreads);
    }
    shader.define("TILE_KEYS", tiling.keys);
    shader.define("KEY_DEPTH", tiling.key_depth);
    shader.define("VALUE_DEPTH", tiling.value_depth);
    const ir::Attention& attention = bodies_.attention();
    shader.define("WHOLE_KEY_TILES", !attention.end_key.defined() && is_multiple(attention.keys, tiling.keys));
    const auto write_load = [&](const char* name, const Expr& operand, const Size& lines, int64_t features,
                                int64_t depth) {
      bodies_.write_load(shader, name, {operand, lines, features, depth, tiling.width(), tiling.on_matrices});
    };
    bodies_.write_place(shader, tiling.queries);
    write_load("query", attention.query, bodies_.queries(), attention.features, tiling.key_depth);
    write_load("key", attention.key, attention.keys, attention.features, tiling.key_depth);
    write_load("value", attention.value, attention.keys, bodies_.value_features(), tiling.value_depth);
    bodies_.write_score(shader, tiling.score_width());
    bodies_.write_store(shader, tiling.direct ? 4 : tiling.width());

    const Size groups = batches_ * ceil_div(bodies_.queries(), tiling.queries);
    return {{shader.finish(groups, bodies_.flops())}};
  }

  Target target_;
  AttentionBodies bodies_;
  Size batches_;
  Tiling last_;
  bool reads_square_mask_ = false;
};

template <class Tilings>
std::unique_ptr<Kernel> make_attention(const Target& target, bool needs_halves, Tilings tilings_for) {
  const auto* attention = std::get_if<ir::Attention>(&target.node().op);
  if (attention == nullptr || (needs_halves && !attention->half)) return nullptr;
  auto tilings = tilings_for(target.capabilities, attention->features, target.node().shape.back().offset());
  if (tilings.empty()) return nullptr;
  drop_greedy(tilings, target.tuning);
  return std::make_unique<AttentionKernel>(target, tilings);
}

}  // namespace

std::unique_ptr<Kernel> make_direct_attention(const Target& target) {
  return make_attention(target, true, direct_tilings);
}

std::unique_ptr<Kernel> make_staged_attention(const Target& target) {
  return make_attention(target, true, staged_tilings);
}

std::unique_ptr<Kernel> make_portable_attention(const Target& target) {
  return make_attention(target, false, portable_tilings);
}

int64_t widest_attention(const gpu::Capabilities& capabilities, const gpu::Tuning& tuning) {
  int64_t features = tuning.attention_features;
  while (portable_tilings(capabilities, features, features).empty()) features -= 8;
  return features;
}

}  // namespace ortvk::kernels
