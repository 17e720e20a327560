#include <algorithm>
#include <array>

#include "ir/error.h"
#include "kernels/body.h"
#include "kernels/families.h"
#include "kernels/indexing.h"

namespace ortvk::kernels {

using ir::DType;
using ir::Size;

namespace {

constexpr int kThreads = 128;
/// The elements that a workgroup holds in shared memory.
constexpr int64_t kTile = 1024;

class ScatterKernel final : public Kernel {
 public:
  explicit ScatterKernel(const Target& target)
      : target_(target),
        shape_(target.node().shape),
        scatter_(std::get<ir::Scatter>(target.node().op)),
        elements_(ir::product(shape_)),
        updates_(ir::product(scatter_.extents)) {
    if (scatter_.exact) {
      list({"scatter/exact", [this] { return Variant{{step(Step::kExact)}}; }});
      return;
    }
    list({"scatter/tiles", [this] { return Variant{{tiles()}}; }});
    list({"scatter/claims", [this] {
            return Variant{{step(Step::kClear), step(Step::kClaim), step(Step::kStore)},
                           elements_ * byte_size(DType::kI32, 1)};
          }});
  }

  /// Tiles, while each can go through all the updates at no more cost than its own elements have.
  [[nodiscard]] std::vector<Bid> bids(ir::Evaluator& sizes) const override {
    return scatter_.exact || sizes.evaluate(updates_) <= kTile ? Kernel::bids(sizes) : only("scatter/claims");
  }

 private:
  enum class Step : uint8_t { kClear, kClaim, kStore, kExact };

  [[nodiscard]] Dispatch tiles() const {
    ShaderBuilder shader(target_, "scatter_tiles.comp", std::min(2 * kThreads, target_.capabilities.max_invocations));
    shader.define("TILE", kTile);
    shader.define("ELEMENTS", elements_);
    shader.define("UPDATES", updates_);
    write_target(shader);
    write_store(shader);
    return shader.finish(ceil_div(elements_, kTile));
  }

  [[nodiscard]] Dispatch step(Step step) const {
    static constexpr std::array kNames{"clear", "claim", "store", ""};
    const bool takes_updates = step == Step::kClaim || step == Step::kExact;
    const Size& items = takes_updates ? updates_ : elements_;
    ShaderBuilder shader(target_, "scatter_steps.comp", kThreads);
    shader.define("STEP", static_cast<int>(step));
    shader.define("ITEMS", items);
    if (step != Step::kExact) shader.define("WORKSPACE", shader.buffer(kWorkspace, step != Step::kStore));
    if (takes_updates) write_target(shader);
    if (step == Step::kStore || step == Step::kExact) write_store(shader);
    return shader.finish(ceil_div(items, kThreads), 0, kNames.at(static_cast<size_t>(step)));
  }

  void write_target(ShaderBuilder& shader) const {
    if (updates_.is(0)) return;
    Body body(shader, "target");
    const ir::Index update = ir::unflatten(body.index("update", updates_), scatter_.extents);
    body.assign("target", instantiate(scatter_.target, ir::joined(ir::Index(shape_.size()), update)));
    body.finish();
  }

  void write_store(ShaderBuilder& shader) const {
    Body body(shader, "store");
    const Size element = body.index("element", elements_);
    body.store(target_.value, element,
               epilogue(target_, ir::unflatten(element, shape_), body.variable("update", DType::kI32)));
    body.finish();
  }

  Target target_;
  const ir::Shape& shape_;
  const ir::Scatter& scatter_;
  Size elements_;
  Size updates_;
};

}  // namespace

std::unique_ptr<Kernel> make_scatter(const Target& target) { return kernel_for<ScatterKernel, ir::Scatter>(target); }

}  // namespace ortvk::kernels
