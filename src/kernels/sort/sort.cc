#include <algorithm>
#include <bit>

#include "ir/error.h"
#include "kernels/body.h"
#include "kernels/families.h"
#include "kernels/indexing.h"
#include "kernels/syntax.h"

namespace ortvk::kernels {

using ir::DType;
using ir::Size;

namespace {

constexpr int kBlockThreads = 512;
constexpr int kMergeThreads = 128;
/// The entries that one thread yields in a merge.
constexpr int64_t kStep = 8;

class SortKernel final : public Kernel {
 public:
  explicit SortKernel(const Target& target)
      : target_(target),
        sort_(std::get<ir::Sort>(target.node().op)),
        row_shape_(target.node().shape.begin(), target.node().shape.end() - 1),
        rows_(ir::product(row_shape_)),
        ranks_(target.node().shape.back()),
        key_bytes_(bits(sort_.key.type()) / 8) {
    const int fitting = std::min(target.capabilities.shared_bytes / (key_bytes_ + 4), target.tuning.sort_block);
    largest_block_bits_ = std::countr_zero(std::bit_floor(static_cast<unsigned>(fitting)));
    blocks_ = ceil_div(sort_.candidates, 1 << largest_block_bits_);
    pitch_ = round_up(min(ranks_, 1 << largest_block_bits_), kStep);
    // These differ in parameters, and share a few shaders.
    for (int bits = 0; bits < 32; ++bits) {
      list({name_of(bits), [=, this] { return build(bits); },
            [=, this](ir::Evaluator& sizes) { return number_bits(sizes) == bits; }});
    }
  }

  [[nodiscard]] std::vector<Bid> bids(ir::Evaluator& sizes) const override { return only(name_of(number_bits(sizes))); }

 private:
  static std::string name_of(int bits) { return "sort/" + std::to_string(int64_t{1} << bits); }

  /// That the number of a row's element takes.
  [[nodiscard]] int number_bits(ir::Evaluator& sizes) const {
    return static_cast<int>(std::bit_width(static_cast<uint64_t>(sizes.evaluate(sort_.candidates) - 1)));
  }

  [[nodiscard]] Variant build(int bits) const {
    const int passes = bits - largest_block_bits_;
    if (passes <= 0) return {{sort_blocks(bits, false)}};
    return {{sort_blocks(largest_block_bits_, true), merge(passes)}, rows_ * blocks_ * pitch_ * entry_bytes() * 2};
  }

  [[nodiscard]] int entry_bytes() const { return key_bytes_ * 2; }

  /// Defines a number that follows from the number of candidates, as a parameter if that can vary.
  void define_derived(ShaderBuilder& shader, std::string_view name, int value) const {
    shader.define(name, sort_.candidates.is_constant() ? cat(value) : shader.unbaked(value));
  }

  [[nodiscard]] Dispatch sort_blocks(int block_bits, bool merges) const {
    const int threads = std::min(kBlockThreads, target_.capabilities.max_invocations);
    const int rows_in_group = merges ? 1 : std::max(threads * 2 >> block_bits, 1);
    ShaderBuilder shader(target_, "sort_blocks.comp", threads);
    define_entries(shader, merges);
    shader.define("CAPACITY", sort_.candidates.is_constant() ? rows_in_group << block_bits : 1 << largest_block_bits_);
    define_derived(shader, "BLOCK_BITS", block_bits);
    shader.define("ROWS_IN_GROUP", merges ? "1" : "max(THREADS * 2 >> BLOCK_BITS, 1)");
    if (!merges) write_store(shader);
    return shader.finish(merges ? rows_ * blocks_ : ceil_div(rows_, rows_in_group));
  }

  [[nodiscard]] Dispatch merge(int passes) const {
    ShaderBuilder shader(target_, "sort_merge.comp", kMergeThreads);
    define_entries(shader, true);
    shader.define("BLOCK_BITS", largest_block_bits_);
    shader.define("STEP", kStep);
    define_derived(shader, "PASSES", passes);
    shader.repeat(passes);
    write_store(shader);
    return shader.finish(ceil_div(rows_ * blocks_ * (pitch_ / kStep), kMergeThreads), 0, "merge");
  }

  void define_entries(ShaderBuilder& shader, bool merges) const {
    shader.define("KEY", glsl_type(sort_.key.type()));
    shader.define("ROWS", rows_);
    shader.define("RANKS", ranks_);
    shader.define("CANDIDATES", sort_.candidates);
    shader.define("WORDS", sort_.words);
    shader.define("HAS_MORE_WORDS", !sort_.words.is(1));
    shader.define("MERGES", merges);
    shader.define("BLOCKS", merges ? blocks_ : 1);
    if (merges) {
      shader.define("PITCH", pitch_);
      shader.define("ENTRY_BYTES", entry_bytes());
      shader.define("WORKSPACE", shader.buffer(kWorkspace, true));
    }
    Body body(shader, "key");
    const ir::Index row = ir::unflatten(body.index("row", rows_), row_shape_);
    const ir::Index rest{0, body.index("number", sort_.candidates), body.index("word", sort_.words)};
    body.assign("key", instantiate(sort_.key, ir::joined(row, rest)));
    body.finish();
  }

  void write_store(ShaderBuilder& shader) const {
    Body body(shader, "store");
    const Size row = body.index("row", rows_);
    const Size rank = body.index("rank", ranks_);
    const ir::Index index = ir::joined(ir::unflatten(row, row_shape_), ir::Index{rank});
    body.store(target_.value, row * ranks_ + rank, epilogue(target_, index, body.variable("number", DType::kI32)));
    body.finish();
  }

  Target target_;
  const ir::Sort& sort_;
  ir::Shape row_shape_;
  Size rows_;
  Size ranks_;
  int key_bytes_;
  int largest_block_bits_ = 0;
  // For rows of more than one block.
  Size blocks_;
  Size pitch_;
};

}  // namespace

std::unique_ptr<Kernel> make_sort(const Target& target) { return kernel_for<SortKernel, ir::Sort>(target); }

}  // namespace ortvk::kernels
