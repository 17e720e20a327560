#include "kernels/body.h"
#include "kernels/families.h"
#include "kernels/indexing.h"

namespace ortvk::kernels {

using ir::Size;

namespace {

class SuppressKernel final : public Kernel {
 public:
  explicit SuppressKernel(const Target& target)
      : target_(target),
        suppress_(std::get<ir::Suppress>(target.node().op)),
        row_shape_(target.node().shape.begin(), target.node().shape.end() - 1),
        rows_(ir::product(row_shape_)),
        length_(target.node().shape.back()) {
    list({"suppress", [this] { return build(); }});
  }

 private:
  [[nodiscard]] Variant build() const {
    const int threads = workgroup_size(target_.capabilities, 256);
    const Size chunks = ceil_div(length_, threads);
    ShaderBuilder shader(target_, "suppress.comp", threads);
    shader.define("LENGTH", length_);
    shader.define("CHUNKS", chunks);
    shader.define("WORKSPACE", shader.buffer(kWorkspace, true));
    shader.repeat(chunks);

    Body limit(shader, "limit");
    limit.assign("limit", suppress_.limit);
    limit.finish();

    Body eligible(shader, "eligible");
    eligible.assign("eligible", instantiate(suppress_.eligible, element(eligible)));
    eligible.finish();

    Body conflict(shader, "conflict");
    ir::Index pair = element(conflict);
    pair.push_back(conflict.index("earlier", length_));
    conflict.assign("conflict", instantiate(suppress_.conflict, pair));
    conflict.finish();

    Body store(shader, "store");
    const ir::Index index = element(store);
    store.store(target_.value, ir::flatten(index, target_.node().shape),
                epilogue(target_, index, store.variable("kept", ir::DType::kBool)));
    store.finish();

    const int chunk_bytes = (threads + threads / 32 + 1) * 4;
    return {{shader.finish(rows_ * chunks)}, rows_ * chunks * chunk_bytes};
  }

  /// The element that a function's `row` and `place` name.
  [[nodiscard]] ir::Index element(Body& body) const {
    ir::Index index = ir::unflatten(body.index("row", rows_), row_shape_);
    index.push_back(body.index("place", length_));
    return index;
  }

  Target target_;
  const ir::Suppress& suppress_;
  ir::Shape row_shape_;
  Size rows_;
  Size length_;
};

}  // namespace

std::unique_ptr<Kernel> make_suppress(const Target& target) { return kernel_for<SuppressKernel, ir::Suppress>(target); }

}  // namespace ortvk::kernels
