#include <algorithm>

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

class MapKernel final : public Kernel {
 public:
  explicit MapKernel(const Target& target) : target_(target), node_(target.node()) {}

  [[nodiscard]] Variant build(int /*choice*/) const override {
    const Size elements = ir::product(node_.shape);
    const int64_t width = chunk_width();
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
    return {{shader.finish(cat("map x", width), ceil_div(ceil_div(elements, width), kThreads))}};
  }

 private:
  [[nodiscard]] Expr element(const Size& position) const {
    return instantiate(node_.result, ir::unflatten(position, node_.shape));
  }

  /// A chunk may cross from one row to the next only if that makes no difference to any load.
  [[nodiscard]] int64_t chunk_width() const {
    const size_t inner = innermost(node_.shape);
    const int64_t least = bits(node_.type) < 8 ? 2 : 1;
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

std::unique_ptr<Kernel> make_map(const Target& target) { return std::make_unique<MapKernel>(target); }

}  // namespace ortvk::kernels
