#include "runtime/planning/trust.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "gpu/shaders/disk_cache.h"
#include "ir/error.h"
#include "runtime/run/replay.h"

namespace ortvk::runtime {

using ir::DType;
using ir::Expr;
using ir::Size;

namespace {

/// The first output runs on the family, and the second is the same without it.
class Case {
 public:
  Case(const Context& context, const std::string& family) : context_(context) {
    if (family.starts_with("attention")) {
      add_attentions();
    } else if (family.starts_with("delta")) {
      add_delta_rules();
    } else if (family.find("-bf16") != std::string::npos) {
      add_products_of_pieces(family.ends_with("x3") ? 3 : (family.ends_with("x2") ? 2 : 1));
    } else {
      add_products(family);
    }
  }

  ir::Graph graph;
  WeightBuffers operands;
  float tolerance = 1e-5F;  ///< Of the greatest result.

 private:
  static constexpr int kRows = 72;
  static constexpr int kColumns = 80;
  static constexpr int kDepth = 128;
  static constexpr int kFeatures = 32;
  static constexpr int kBlock = 32;

  /// Random bytes, or float16 values of three bits between 0.5 and 1 with either sign, whose sums are exact.
  Expr operand(DType type, const ir::Shape& shape, ir::Index index, bool subnormal = false) {
    std::vector<uint16_t> words(static_cast<size_t>(byte_size(type, ir::product(shape).offset()) / 2));
    for (uint16_t& word : words) {
      word = static_cast<uint16_t>(random_() >> 8U);
      if (type == DType::kF16) word = (word & 0x8300U) | (subnormal ? 0x0080U : 0x3800U);
    }
    const ir::ValueId value = graph.add({type, shape, ir::Constant{}});
    operands[value] = context_.memory->allocate(std::ssize(words) * 2);
    context_.device->queue().upload(whole(operands[value]), words.data());
    return graph.load(value, std::move(index));
  }

  void add_output(const ir::Shape& shape, ir::Primitive op, DType total) {
    graph.outputs.push_back(
        {graph.add({DType::kF32, shape, std::move(op), cast(ir::local(0, total), DType::kF32)}), shape});
  }

  /// As a reduction, since a product of float32 may run on matrices too.
  void add_sums(const ir::Product& tested) {
    const Expr term = cast(tested.a, DType::kF32) * cast(tested.b, DType::kF32);
    add_output({kRows, kColumns}, ir::Reduce{ir::Reduction::kSum, {kDepth}, term}, DType::kF32);
  }

  void add_products(const std::string& family) {
    const ir::Index at = ir::axes_over(ir::Shape{kRows, kColumns, kDepth});
    const bool is_of_bytes = family == "gemm.dot4" || family == "gemm.staged-int8";
    const auto side = [&](size_t axis) {
      const Size lines = axis == 0 ? kRows : kColumns;
      // Quantised weights are often subnormal, and some dot products flush those to zero.
      const bool subnormal = family == "gemm.dot2" && axis == 1;
      const auto terms = [&](DType type) { return operand(type, {lines, kDepth}, {at[axis], at[2]}, subnormal); };
      if (is_of_bytes) return cast(terms(axis == 0 ? DType::kU8 : DType::kI8), DType::kI32) - 3;
      if (family != "gemm.dot4-blocks") return terms(DType::kF16);
      const Expr codes = terms(DType::kI8);
      return dequantized(codes, 0, operand(DType::kF16, {lines, kDepth / kBlock}, {at[axis], at[2] / kBlock}));
    };
    const ir::Product tested{.extents = {kDepth},
                             .a = side(0),
                             .b = side(1),
                             .half = !is_of_bytes && family != "gemm.dot4-blocks",
                             .in_blocks = family == "gemm.dot4-blocks"};
    add_output({kRows, kColumns}, tested, tested.a.type());
    add_sums(tested);
  }

  /// Each piece of an operand has three bits.
  void add_products_of_pieces(int pieces) {
    const ir::Index at = ir::axes_over(ir::Shape{kRows, kColumns, kDepth});
    const auto side = [&](size_t axis) {
      const Expr first = operand(DType::kF16, {axis == 0 ? kRows : kColumns, kDepth}, {at[axis], at[2]});
      return first * (pieces == 1 ? 1.0 : (pieces == 2 ? 1 + 0x1p-9 : 1 + 0x1p-9 + 0x1p-18));
    };
    const ir::Product tested{.extents = {kDepth}, .a = side(0), .b = side(1), .significand = 8 * pieces};
    add_output({kRows, kColumns}, tested, DType::kF32);
    add_sums(tested);
    tolerance = pieces == 2 ? 1e-4F : 2e-6F;
  }

  void add_attentions() {
    const ir::Index at = ir::axes_over(ir::Shape{kRows, kFeatures, kColumns, kFeatures});
    ir::Attention attention{.keys = kColumns,
                            .features = kFeatures,
                            .query = operand(DType::kF16, {kRows, kFeatures}, {at[0], at[3]}),
                            .key = operand(DType::kF16, {kColumns, kFeatures}, {at[2], at[3]}),
                            .value = operand(DType::kF16, {kColumns, kFeatures}, {at[2], at[1]}),
                            .score = ir::local(0, DType::kF32)};
    for (const bool half : {true, false}) {
      attention.half = half;
      add_output({kRows, kFeatures}, attention, DType::kF32);
    }
    tolerance = 1e-2F;  // Its weights are rounded to float16.
  }

  void add_delta_rules() {
    const ir::Shape shape{1, 1, kRows + kFeatures, kFeatures};
    const ir::Index at = ir::axes_over(ir::joined(shape, ir::Shape{kRows, kFeatures, 1}));
    ir::DeltaRule rule{.steps = kRows,
                       .features = kFeatures,
                       .query = operand(DType::kF16, {kRows, kFeatures}, {at[4], at[5]}),
                       .key = operand(DType::kF16, {kRows, kFeatures}, {at[4], at[5]}) * 0.25,
                       .value = operand(DType::kF16, {kRows, kFeatures}, {at[4], at[3]}),
                       .decay = cast(0.95, DType::kF32),
                       .rate = cast(0.5, DType::kF32),
                       .initial = operand(DType::kF16, {kFeatures, kFeatures}, {at[5], at[3]})};
    for (const bool half : {true, false}) {
      rule.half = half;
      add_output(shape, rule, DType::kF32);
    }
    tolerance = 1e-2F;  // Its state is rounded to float16 for each product.
  }

  const Context& context_;
  std::minstd_rand random_;  // NOLINT(bugprone-random-generator-seed): the case is the same each time.
};

/// The number of results that differ.
int64_t count_mismatches(const Context& session, const std::string& family) {
  Context context{
      .device = session.device,
      .traits = session.traits,
      .options = {.keep_scratch = false, .cache_dir = session.options.cache_dir, .debug = {.candidate = family}},
      .report = std::make_shared<Report>("", session.device, 0),
      .memory = std::make_shared<SessionMemory>(session.device, std::nullopt)};
  Case tried(context, family);
  const auto schedule = std::make_shared<Schedule>(std::move(tried.graph), context);
  ir::Evaluator sizes;
  if (!schedule->launches(context, sizes, {}).front().ready->variant.dispatches.front().label.starts_with(family)) {
    fail("no candidate takes the case");
  }
  const auto buffers = compute_once(context, schedule, std::move(tried.operands));
  std::vector<float> got(static_cast<size_t>(buffers[0]->size()) / sizeof(float));
  std::vector<float> wanted(got.size());
  const std::array downloads{gpu::Download{whole(buffers[0]), got.data()},
                             gpu::Download{whole(buffers[1]), wanted.data()}};
  context.device->queue().download(downloads, false);
  const float allowed = tried.tolerance * std::abs(std::ranges::max(wanted, {}, [](float x) { return std::abs(x); }));
  int64_t mismatches = 0;
  for (size_t i = 0; i < got.size(); ++i) mismatches += std::abs(got[i] - wanted[i]) <= allowed ? 0 : 1;
  return mismatches;
}

gpu::Digest key_of(const Context& context, const std::string& family) {
  const gpu::Capabilities& device = context.traits.capabilities;
  return note_key(context.device->adapter(),
                  cat("verdict ", family, ' ', device.subgroup_size, ' ', static_cast<int>(device.matrix_order),
                      static_cast<int>(device.byte_dots), static_cast<int>(device.bfloat16)));
}

/// What each check that this process knows of has found.
struct Problems {
  std::mutex mutex;
  std::map<gpu::Digest, std::string> by_key;
};

Problems& known_problems() {
  static auto* const kProblems = new Problems;  // Never destroyed, as other threads may run while the process exits.
  return *kProblems;
}

}  // namespace

std::optional<bool> Trust::verdict(const Context& context, const std::string& family) {
  if (context.options.debug.unchecked) return true;
  const std::scoped_lock lock(mutex_);
  if (const auto known = verdicts_.find(family); known != verdicts_.end()) return known->second;
  const gpu::Digest key = key_of(context, family);
  const gpu::DiskCache disk = context.cache();
  std::optional<std::string> problem = disk.load_note(key);
  if (!problem) {
    const std::scoped_lock shared_lock(known_problems().mutex);
    const auto known = known_problems().by_key.find(key);
    if (known == known_problems().by_key.end()) return std::nullopt;
    problem = known->second;
    disk.store_note(key, *problem);
  }
  return adopt(context, family, *problem);
}

Trust::Outcome Trust::check(const Context& context, const std::string& family) {
  try {
    const int64_t mismatches = count_mismatches(context, family);
    return {mismatches == 0 ? "" : cat(mismatches, " results of a small case differ from the portable kernel's")};
  } catch (const Error& error) {
    return {cat("it could not be checked: ", error.what()), false};
  }
}

void Trust::conclude(const Context& context, const std::string& family, const Outcome& outcome) {
  const std::scoped_lock lock(mutex_);
  if (outcome.has_run) {
    context.cache().store_note(key_of(context, family), outcome.problem);
    adopt(context, family, outcome.problem);
  } else if (verdicts_.emplace(family, false).second && warn_) {
    warn_(cat("The kernel ", family, " is off for this session, since ", outcome.problem));
  }
}

/// Warns once in a process.
bool Trust::adopt(const Context& context, const std::string& family, const std::string& problem) {
  const std::scoped_lock lock(known_problems().mutex);
  const bool is_news = known_problems().by_key.emplace(key_of(context, family), problem).second;
  if (is_news && !problem.empty() && warn_) {
    const gpu::Adapter& adapter = context.device->adapter();
    warn_(cat("The kernel ", family, " is off on ", adapter.name, " with ", adapter.driver, ", since ", problem,
              ". Results are right without it, but slower. Try another driver, and please report what "
              "`ort-vulkan selftest` prints."));
  }
  return verdicts_.emplace(family, problem.empty()).first->second;
}

}  // namespace ortvk::runtime
