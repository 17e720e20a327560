#include "ir/error.h"
#include "ir/rewrite.h"
#include "kernels/body.h"
#include "kernels/families.h"
#include "kernels/indexing.h"
#include "kernels/syntax.h"

namespace ortvk::kernels {

using ir::DType;
using ir::Expr;
using ir::Size;

namespace {

constexpr int64_t kRun = 4;
/// Lines this short get one thread each.
constexpr int64_t kShortLine = 32;
/// A longer walk is split even if the device is full, so that no workgroup runs for long.
constexpr int64_t kManyTiles = 512;
constexpr int64_t kMostParts = 1024;

class ScanKernel final : public Kernel {
 public:
  explicit ScanKernel(const Target& target)
      : target_(target),
        shape_(target.node().shape),
        scan_(std::get<ir::Scan>(target.node().op)),
        type_(total_type(scan_.term.type())),
        identity_(cast(identity_of(scan_.reduction, scan_.term.type()), type_)),
        length_(shape_[scan_.axis]),
        runs_(ceil_div(length_, kRun)),
        line_shape_(shape_),
        along_memory_(innermost(shape_) == scan_.axis),
        threads_(workgroup_size(target.capabilities, 256)) {
    line_shape_[scan_.axis] = 1;
    lines_ = ir::product(line_shape_);
    for (const int lanes : {1, 32, threads_}) {
      list({name_of(lanes, false), [=, this] { return Variant{{dispatch(lanes, 1, Stage::kWhole)}}; }});
      if (lanes > 1) list({name_of(lanes, true), [=, this] { return build_split(lanes); }});
    }
  }

  [[nodiscard]] std::vector<Bid> bids(ir::Evaluator& sizes) const override {
    const int64_t few_tiles = target_.tuning.few_scan_tiles;
    const int64_t lines = sizes.evaluate(lines_);
    const int64_t length = sizes.evaluate(length_);
    const auto is_underused = [&](int lanes) { return lines * lanes < wanted_groups() * threads_; };
    if (length <= kShortLine || (!along_memory_ && !is_underused(1) && length <= kManyTiles * kRun))
      return only(name_of(1, false));
    // Where lines are neighbours in memory, a workgroup should keep a few of them side by side.
    const int lanes = length > few_tiles * kRun * 32 && (along_memory_ || lines < 4) ? threads_ : 32;
    const int64_t tiles = length / (lanes * kRun);
    return only(name_of(lanes, tiles > (is_underused(lanes) ? few_tiles : kManyTiles)));
  }

 private:
  enum class Stage : uint8_t { kWhole, kSummaries, kParts };

  static std::string name_of(int lanes, bool split) {
    return "scan/" + std::to_string(lanes) + (split ? "/split" : "");
  }

  /// Among workgroups.
  [[nodiscard]] Variant build_split(int lanes) const {
    const Size tiles = ceil_div(runs_, lanes);
    const Size wanted = max(ceil_div(Size(wanted_groups()), max(blocks(lanes), 1)), ceil_div(tiles, kManyTiles));
    const Size parts = max(min(min(wanted, tiles), kMostParts), 1);
    return {{dispatch(lanes, parts, Stage::kSummaries), dispatch(lanes, parts, Stage::kParts)},
            lines_ * parts * byte_size(type_, 2)};
  }

  /// Twice the usual, as their threads wait for one another.
  [[nodiscard]] int64_t wanted_groups() const { return 2 * target_.tuning.busy_threads() / threads_; }
  [[nodiscard]] Size blocks(int lanes) const { return ceil_div(lines_, threads_ / lanes); }

  [[nodiscard]] Dispatch dispatch(int lanes, const Size& parts, Stage stage) const {
    const auto truth = [](bool value) { return std::string(value ? "true" : "false"); };
    ShaderBuilder shader(target_, "scan.comp", threads_);
    shader.set_workspace({type_, {lines_, parts, 2}});
    shader.note_type(type_);
    shader.define("TOTAL", glsl_type(type_));
    shader.define("IDENTITY", glsl_constant(type_, identity_->constant));
    shader.define("EXCLUSIVE", truth(scan_.exclusive));
    shader.define("RESTARTS", truth(!scan_.restart.is(0)));
    shader.define("SPLIT", stage != Stage::kWhole);
    shader.define("SUMMARISES", stage == Stage::kSummaries);
    shader.define("LANES", lanes);
    shader.define("LANE_STRIDE", along_memory_ ? 1 : threads_ / lanes);
    shader.define("RUN", kRun);
    shader.define("RUNS", runs_);
    shader.define("LINES", lines_);
    shader.define("PARTS", parts);
    shader.define("TILES_IN_PART", ceil_div(ceil_div(runs_, lanes), parts));

    Body body(shader, "combine");
    const Expr earlier = body.variable("a.total", type_);
    body.assign("total", combine(scan_.reduction, earlier, body.variable("b.total", type_)));
    body.finish();
    write_load_terms(shader);
    if (stage == Stage::kParts) write_load_summary(shader, parts);
    if (stage == Stage::kSummaries) {
      write_store_summary(shader, parts);
    } else {
      write_store_totals(shader);
    }
    return shader.finish(blocks(lanes) * parts, 0, stage == Stage::kSummaries ? "summaries" : "");
  }

  /// The element that a line's scan reaches at `step`.
  [[nodiscard]] ir::Index index_of(const Size& line, const Size& step) const {
    ir::Index index = ir::unflatten(line, line_shape_);
    index[scan_.axis] = scan_.reverse ? length_ - 1 - step : step;
    return index;
  }

  [[nodiscard]] Expr exists(const Size& step) const {
    return is_multiple(length_, kRun) ? ir::boolean(true) : below(step, length_);
  }

  void write_load_terms(ShaderBuilder& shader) const {
    Body body(shader, "load_terms");
    const Size line = body.index("line", lines_);
    const Size first = body.index("run", runs_) * kRun;
    for (int64_t i = 0; i < kRun; ++i) {
      const ir::Index index = index_of(line, first + i);
      const Expr inside = exists(first + i);
      body.assign(cat("terms[", i, "].total"), branch(inside, cast(instantiate(scan_.term, index), type_), identity_));
      body.assign(cat("terms[", i, "].restarts"), when(inside, instantiate(scan_.restart, index)));
    }
    body.finish();
  }

  void write_store_totals(ShaderBuilder& shader) const {
    Body body(shader, "store_totals");
    const Size line = body.index("line", lines_);
    const Size first = body.index("run", runs_) * kRun;
    for (int64_t i = 0; i < kRun; ++i) {
      const ir::Index index = index_of(line, first + i);
      const Expr total = body.variable(cat("totals[", i, "]"), type_);
      body.store(target_.value, ir::flatten(index, shape_), epilogue(target_, index, total), exists(first + i));
    }
    body.finish();
  }

  void write_load_summary(ShaderBuilder& shader, const Size& parts) const {
    Body body(shader, "load_summary");
    const Size line = body.index("line", lines_);
    const Size part = body.index("part", parts);
    body.assign("summary.total", ir::load(kWorkspace, type_, {line, part, 0}));
    body.assign("summary.restarts", cast(ir::load(kWorkspace, type_, {line, part, 1}), DType::kBool));
    body.finish();
  }

  void write_store_summary(ShaderBuilder& shader, const Size& parts) const {
    Body body(shader, "store_summary");
    const Size line = body.index("line", lines_);
    const Size first = (line * parts + body.index("part", parts)) * 2;
    body.store(kWorkspace, first, body.variable("summary.total", type_));
    body.store(kWorkspace, first + 1, cast(body.variable("summary.restarts", DType::kBool), type_));
    body.finish();
  }

  Target target_;
  const ir::Shape& shape_;
  const ir::Scan& scan_;
  DType type_;
  Expr identity_;
  Size length_;
  Size runs_;
  ir::Shape line_shape_;
  Size lines_;
  bool along_memory_;
  int threads_;
};

}  // namespace

std::unique_ptr<Kernel> make_scan(const Target& target) { return kernel_for<ScanKernel, ir::Scan>(target); }

}  // namespace ortvk::kernels
