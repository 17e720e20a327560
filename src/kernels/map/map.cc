#include <algorithm>
#include <optional>

#include "ir/error.h"
#include "ir/rewrite.h"
#include "kernels/body.h"
#include "kernels/families.h"
#include "kernels/indexing.h"

namespace ortvk::kernels {

using ir::Expr;
using ir::Size;

namespace {

constexpr int kThreads = 128;
/// A block repeats the expression up to 64 times.
constexpr int kMostOperationsInBlock = 8;

class MapKernel final : public Kernel {
 public:
  explicit MapKernel(const Target& target) : target_(target), node_(target.node()) {
    const int64_t widest = chunk_width();
    if (const auto axis = axis_of_transposition()) {
      const int64_t width = width_dividing(node_.shape[innermost(node_.shape)], widest);
      const int64_t height = width_dividing(node_.shape[*axis], natural_width(target_));
      list({cat("map.transposing/", height, "x", width),
            [=, this, across = *axis] { return build_transposing(across, height, width); }});
    }
    list({cat("map/", widest), [=, this] { return build(widest); }});
  }

 private:
  [[nodiscard]] Variant build(int64_t width) const {
    const Size elements = ir::product(node_.shape);
    const Size chunks = elements / width;
    ShaderBuilder shader(target_, "map.comp", kThreads);
    shader.define("CHUNKS", chunks);

    Body whole(shader, "chunk");
    const Size first = whole.index("chunk", chunks) * width;
    for (int64_t lane = 0; lane < width; ++lane) whole.store(target_.value, first + lane, element(first + lane));
    whole.finish();

    // Elements narrower than a byte are stored a whole byte at a time.
    const int64_t unit = std::max(8 / bits(node_.type), 1);
    const Size left = elements % width;
    Body rest(shader, "rest");
    for (int64_t lane = 0; lane < round_up(Size(width - 1), unit).offset() && !left.is(0); ++lane) {
      const Size position = chunks * width + lane;
      const Expr value = unit == 1 ? element(position) : ir::when(below(lane, left), element(position));
      rest.store(target_.value, position, value, below(lane / unit * unit, left));
    }
    rest.finish();
    return {{shader.finish(ceil_div(ceil_div(elements, width), kThreads))}};
  }

  [[nodiscard]] Expr element(const Size& position) const {
    return instantiate(node_.result, ir::unflatten(position, node_.shape));
  }

  /// The axis along which a simple map's input lies, if that is not the output's innermost and can be read widely.
  [[nodiscard]] std::optional<size_t> axis_of_transposition() const {
    const size_t inner = innermost(node_.shape);
    if (inner == node_.shape.size() || bits(node_.type) < 8 || count_operations(node_.result) > kMostOperationsInBlock)
      return std::nullopt;
    for (size_t axis = 0; axis < inner; ++axis) {
      if (width_dividing(node_.shape[axis], 2) > 1 && runs_along(target_, node_.result, axis)) return axis;
    }
    return std::nullopt;
  }

  /// Each thread takes a block that is wide both for its loads and for its stores. A few neighbouring threads follow
  /// one another along the input, and those groups along the output, so that both use whole cache sectors.
  [[nodiscard]] Variant build_transposing(size_t across, int64_t height, int64_t width) const {
    const size_t inner = innermost(node_.shape);
    const int64_t group = width_dividing(node_.shape[across] / height, 8);
    ir::Shape blocks = node_.shape;
    blocks[inner] = blocks[inner] / width;
    blocks[across] = blocks[across] / (height * group);
    blocks.emplace_back(group);
    const Size chunks = ir::product(blocks);
    ShaderBuilder shader(target_, "map.comp", kThreads);
    shader.define("CHUNKS", chunks);

    Body body(shader, "chunk");
    const ir::Index block = ir::unflatten(body.index("chunk", chunks), blocks);
    ir::Index index(block.begin(), block.end() - 1);
    for (int64_t line = 0; line < height; ++line) {
      index[across] = (block[across] * group + block.back()) * height + line;
      for (int64_t lane = 0; lane < width; ++lane) {
        index[inner] = block[inner] * width + lane;
        body.store(target_.value, ir::flatten(index, node_.shape), instantiate(node_.result, index));
      }
    }
    body.finish();
    return {{shader.finish(ceil_div(chunks, kThreads))}};
  }

  /// A chunk may cross from one row to the next only if that makes no difference to any load.
  [[nodiscard]] int64_t chunk_width() const {
    const size_t inner = innermost(node_.shape);
    const int64_t least = std::max(8 / bits(node_.type), 1);
    if (inner == node_.shape.size()) return least;
    const Size position = ir::flatten(ir::axes_over(node_.shape), node_.shape);
    const auto loads = ir::loads_in(node_.result);
    const bool flat = std::all_of(loads.begin(), loads.end(), [&](const Expr& load) {
      return load.dependence().axes == 0 || (load.operand(0).is(1) && same(target_.graph.position(load), position));
    });
    const int64_t width = natural_width(target_);
    return std::max(flat ? width : width_dividing(node_.shape[inner], width), least);
  }

  Target target_;
  const ir::Node& node_;
};

}  // namespace

std::unique_ptr<Kernel> make_map(const Target& target) { return kernel_for<MapKernel, ir::Map>(target); }

}  // namespace ortvk::kernels
