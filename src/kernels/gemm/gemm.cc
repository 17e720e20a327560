// Matrix products of many rows, and convolutions as implicit ones, in tiles.
#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include "ir/error.h"
#include "kernels/families.h"
#include "kernels/gemm/bodies.h"
#include "kernels/gemm/shortlist.h"
#include "kernels/syntax.h"

namespace ortvk::kernels {

using ir::DType;
using ir::Size;

namespace {

/// With so few rows a product only streams its other operand, which a reduction does best.
constexpr int64_t kMostRowsOfReduction = 2;
constexpr int kBandRows = 1024;
/// Where sizes vary.
constexpr size_t kMostOffers = 5;
constexpr size_t kMostLinearOffers = 7;
/// For each busy thread.
constexpr int64_t kOutputsForPieces = 8;
constexpr int64_t kTermsForPieces = 256;

int64_t constant_or(const Size& size, int64_t otherwise) { return size.is_constant() ? size.offset() : otherwise; }

/// One that is not thought quicker than the portable tier, or may flush subnormals, is only listed, to be forced or
/// timed.
bool is_worthwhile(const Arithmetic& arithmetic, const Target& target) {
  if (&arithmetic == &kF16) return target.tuning.packs_halves && target.capabilities.converts_halves;
  if (arithmetic.pieces == 1) return true;
  // Cutting the operands takes about as long as multiplying them, and in fewer registers only the least tiles fit.
  if (target.tuning.registers < gpu::kMostRegisters) return false;
  const auto rate = [&](gpu::Tier tier) { return target.tuning.tiers.at(static_cast<size_t>(tier)).multiply_add; };
  return 2 * arithmetic.products() * rate(gpu::Tier::kStaged) < rate(gpu::Tier::kPortable);
}

class GemmKernel final : public Kernel {
 public:
  GemmKernel(const Target& target, const ir::ProductAxes& axes, const Arithmetic& arithmetic)
      : target_(target),
        node_(target.node()),
        type_(std::get<ir::Product>(node_.op).a.type()),
        bodies_(target, axes, arithmetic),
        bids_(is_worthwhile(arithmetic, target)) {
    const bool is_direct = arithmetic.tier == gpu::Tier::kDirect;
    if (is_direct && (bodies_.rows().across || bodies_.columns().across)) return;
    const bool requantizes = &arithmetic == &kStagedInt8 && bits(node_.type) == 8;
    const Work work = bodies_.is_coded() ? Work::kWidening : (requantizes ? Work::kRequantizing : Work::kPlain);
    tiles_ = arithmetic.on_matrices()
                 ? matrix_tiles(target.capabilities, target.tuning, arithmetic, work)
                 : portable_tiles(target.capabilities, target.tuning, arithmetic, byte_size(type_, 1));
    if (tiles_.empty()) return;
    if (arithmetic.pieces == 1 && constant_or(bodies_.depth(), 0) >= target.tuning.deep_sum) {
      for (Tile& tile : tiles_) tile.splits = true;
    }
    if (!ir::is_static(node_.domain())) keep_few_tiles();
    const auto takes = [this](ir::Evaluator& sizes) { return has_many_rows(sizes); };
    for (const Tile& tile : tiles_) {
      const std::string family = cat("gemm.", tile.arithmetic->name);
      if (tile.arithmetic->is_checked && std::ranges::count(needs(), family) == 0) need(family);
      const std::string name = cat(family, "/", tile.rows, "x", tile.columns, "x", tile.depth);
      listed_.push_back({tile.whole ? list({name, [&] { return build(tile, false); }, takes}) : nullptr,
                         tile.splits ? list({name + "/split", [&] { return build(tile, true); }, takes}) : nullptr});
    }
    if (is_linear_layer() && !bodies_.rows().extent.is_constant()) {
      for (const Candidate& candidate : candidates()) expect(&candidate);
    }
  }

  [[nodiscard]] std::vector<Bid> bids(ir::Evaluator& sizes) const override {
    if (!bids_ || !has_many_rows(sizes)) return {};
    const ProductSizes problem{sizes.evaluate(bodies_.batches()), sizes.evaluate(bodies_.rows().extent),
                               sizes.evaluate(bodies_.columns().extent), sizes.evaluate(bodies_.depth())};
    std::vector<Bid> bids;
    // Three pieces gain little on less, and their shaders are slow to compile.
    const bool is_large =
        problem.batches * problem.rows * problem.columns >= kOutputsForPieces * target_.tuning.busy_threads() &&
        problem.depth >= kTermsForPieces;
    if (tiles_.front().arithmetic->pieces == 3 && !is_large) return bids;
    for (const auto& [tile, split, cost] : tile_choices(tiles_, problem, target_.tuning)) {
      bids.push_back({listed_[tile].at(split ? 1 : 0), cost});
    }
    return bids;
  }

 private:
  /// A network has only a few kinds of these, and many kinds of convolution.
  [[nodiscard]] bool is_linear_layer() const {
    return std::get<ir::Product>(node_.op).extents.size() == 1 &&
           ir::is_static(ir::Shape{bodies_.batches(), bodies_.columns().extent, bodies_.depth()});
  }

  void keep_few_tiles() {
    if (tiles_.front().arithmetic->pieces == 3) {
      tiles_ = {tiles_.back()};
      return;
    }
    const std::vector<ProductSizes> problems = likely_sizes(bodies_.batches(), bodies_.rows().extent,
                                                            bodies_.columns().extent, bodies_.depth(), target_.tuning);
    tiles_ = shortlist(tiles_, problems, is_linear_layer() ? kMostLinearOffers : kMostOffers, target_.tuning);
  }

  [[nodiscard]] bool has_many_rows(ir::Evaluator& sizes) const {
    return sizes.evaluate(bodies_.rows().extent) > kMostRowsOfReduction;
  }

  [[nodiscard]] Variant build(const Tile& tile, bool split) const {
    const auto [row_tiles, column_tiles, tiles, steps, steps_in_part, parts] =
        grid_of(tile, split, bodies_.batches(), bodies_.rows().extent, bodies_.columns().extent, bodies_.depth(),
                target_.tuning);
    const Size elements = ir::product(node_.shape);

    ShaderBuilder shader(target_, std::string(tile.arithmetic->file), tile.threads);
    shader.set_workspace({type_, {parts, elements}});
    define_tile(shader, tile);
    shader.define("ROW_TILES", row_tiles);
    shader.define("COLUMN_TILES", column_tiles);
    shader.define("STEPS", steps);
    shader.define("STEPS_IN_PART", steps_in_part);
    shader.define("PARTS", parts);
    if (tile.is_direct()) {
      bodies_.write_direct_loads(shader, tile);
    } else {
      bodies_.write_staged_loads(shader, tile);
    }
    bodies_.write_store(shader, tile, parts, split);

    Variant variant{{shader.finish(tiles * parts, elements * bodies_.depth() * 2)}};
    if (split) {
      variant.dispatches.push_back(merge_parts(target_, ir::Reduction::kSum, type_, parts));
      variant.workspace_bytes = parts * elements * byte_size(type_, 1);
    }
    return variant;
  }

  void define_tile(ShaderBuilder& shader, const Tile& tile) const {
    const Size& rows = bodies_.rows().extent;
    const Size& columns = bodies_.columns().extent;
    shader.note_type(type_);
    shader.define("TOTAL", glsl_type(type_));
    shader.define("TOTAL4", glsl_vector_type(type_));
    shader.define("ROWS", rows);
    shader.define("COLUMNS", columns);
    shader.define("TILE_ROWS", tile.rows);
    shader.define("TILE_COLUMNS", tile.columns);
    shader.define("TILE_DEPTH", tile.shader_depth());
    shader.define("BAND_TILES", constant_or(columns * bodies_.depth(), 0) > target_.tuning.cached_elements
                                    ? kBandRows / tile.rows
                                    : 1);
    shader.define("PREFETCH", tile.prefetch);
    shader.define("WHOLE_ROW_TILES", is_multiple(rows, tile.rows));
    shader.define("WHOLE_COLUMN_TILES", is_multiple(columns, tile.columns));
    const bool on_matrices = tile.arithmetic->on_matrices();
    shader.define(on_matrices ? "MATRICES_DOWN" : "BLOCKS_DOWN", tile.down);
    shader.define(on_matrices ? "MATRICES_ACROSS" : "BLOCKS_ACROSS", tile.across);
    if (on_matrices) {
      shader.use_matrices(tile.arithmetic == &kStagedInt8);
      shader.define("PIECES", tile.arithmetic->pieces);
      shader.define("EMULATED_BFLOAT16", target_.capabilities.bfloat16 == gpu::Bfloat16::kEmulated);
      shader.define("DEPTH_LANES", tile.depth_lanes);
      shader.define("MATRICES_IN_STRIP", tile.strip);
    } else {
      shader.define("UNROLLED_WORDS", std::min(target_.tuning.unrolled_words, tile.shader_depth()));
    }
  }

  Target target_;
  const ir::Node& node_;
  DType type_;
  ProductBodies bodies_;
  bool bids_;
  std::vector<Tile> tiles_;
  std::vector<std::array<const Candidate*, 2>> listed_;  ///< For each tile: whole, and split.
};

bool is_of_bytes(const ir::Product& product, const Target& target) {
  const size_t rank = target.node().shape.size();
  return byte_operand(product.a, rank) && byte_operand(product.b, rank);
}

/// The fewest pieces of bfloat16 that keep the bits which a product of floats needs.
const Arithmetic* in_pieces(const ir::Product& product, const Target& target, const std::array<Arithmetic, 3>& tier) {
  constexpr int kBitsInPiece = 8;
  // A shorter sum in float32 has less error than the products that are left out.
  constexpr int64_t kFewestTerms = 64;
  const Size terms = ir::product(product.extents);
  const bool is_long = terms.is_constant() && terms.offset() >= kFewestTerms;
  if (target.capabilities.bfloat16 == gpu::Bfloat16::kNone || product.a.type() != DType::kF32 || product.in_blocks ||
      (product.significand > kBitsInPiece && !is_long)) {
    return nullptr;
  }
  return &tier.at(static_cast<size_t>((product.significand - 1) / kBitsInPiece));
}

/// `choose` gives the arithmetic for a product, or null.
template <class Choose>
std::unique_ptr<Kernel> make_gemm(const Target& target, Choose choose) {
  const ir::Node& node = target.node();
  const auto* product = std::get_if<ir::Product>(&node.op);
  const Arithmetic* arithmetic = product != nullptr && product->has_one_sum() ? choose(*product) : nullptr;
  if (arithmetic == nullptr) return nullptr;
  const ir::ProductAxes axes = axes_of(*product, node.shape);
  if (is_thin(axes, node.shape)) return nullptr;
  auto kernel = std::make_unique<GemmKernel>(target, axes, *arithmetic);
  return kernel->candidates().empty() ? nullptr : std::move(kernel);
}

}  // namespace

std::unique_ptr<Kernel> make_direct_gemm(const Target& target) {
  const gpu::Capabilities& device = target.capabilities;
  if (device.matrix_order == gpu::MatrixOrder::kUnknown) return nullptr;
  return make_gemm(target, [&](const ir::Product& product) {
    if (product.half) return &kDirect;
    const bool has_both =
        device.matrix_order == gpu::MatrixOrder::kEmulatedQuads || device.bfloat16 == gpu::Bfloat16::kNative;
    return has_both ? in_pieces(product, target, kDirectBf16) : nullptr;
  });
}

std::unique_ptr<Kernel> make_staged_gemm(const Target& target) {
  return make_gemm(target, [&](const ir::Product& product) -> const Arithmetic* {
    if (product.half) return target.capabilities.matrix ? &kStaged : nullptr;
    return target.capabilities.byte_matrix && is_of_bytes(product, target) ? &kStagedInt8
                                                                           : in_pieces(product, target, kStagedBf16);
  });
}

std::unique_ptr<Kernel> make_packed_gemm(const Target& target) {
  return make_gemm(target, [&](const ir::Product& product) -> const Arithmetic* {
    const gpu::Capabilities& device = target.capabilities;
    if (product.in_blocks) return &kDot4Blocks;
    if (product.half_sums) return &kF16Sums;
    if (product.half) return device.half_dots ? &kDot2 : (device.float16 ? &kF16 : nullptr);
    return is_of_bytes(product, target) && device.byte_dots != gpu::ByteDots::kNone ? &kDot4 : nullptr;
  });
}

std::unique_ptr<Kernel> make_portable_gemm(const Target& target) {
  return make_gemm(target, [&](const ir::Product& product) {
    const int width = bits(product.a.type());
    return width == 32 || (width == 64 && target.capabilities.int64) ? &kPortable : nullptr;
  });
}

}  // namespace ortvk::kernels
