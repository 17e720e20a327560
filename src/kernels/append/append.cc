#include "kernels/append/append.h"

#include "ir/error.h"
#include "ir/rewrite.h"
#include "kernels/body.h"
#include "kernels/families.h"
#include "kernels/indexing.h"

namespace ortvk::kernels {

using ir::DType;
using ir::Expr;
using ir::Size;

namespace {

constexpr int kThreads = 128;

class AppendKernel final : public Kernel {
 public:
  explicit AppendKernel(const Target& target)
      : target_(target),
        node_(target.node()),
        append_(std::get<ir::Append>(node_.op)),
        width_(append_.axis + 1 < node_.shape.size() ? width_dividing(node_.shape.back(), natural_width(target)) : 1) {
    for (const Aliasing way : {Aliasing::kApart, Aliasing::kInPlace, Aliasing::kJournaled}) {
      list({std::string(candidate_name(way)), [=, this] { return build(way); }});
    }
  }

 private:
  [[nodiscard]] Variant build(Aliasing way) const {
    if (way != Aliasing::kApart) return write_new(way);
    Variant variant = write_all();
    if (append_.scattered) variant.dispatches.push_back(write_new(way).dispatches.front());
    return variant;
  }

  /// Scattered places keep their old elements here.
  [[nodiscard]] Variant write_all() const {
    const Size chunks = ir::product(node_.shape) / width_;
    ShaderBuilder shader(target_, "append.comp", kThreads);
    shader.define("CHUNKS", chunks);
    Body body(shader, "chunk");
    const Size start = body.index("chunk", chunks) * width_;
    for (int64_t lane = 0; lane < width_; ++lane) {
      const ir::Index index = ir::unflatten(start + lane, node_.shape);
      const Expr element = append_.scattered ? instantiate(append_.kept, index) : element_at(index, first_at(index));
      body.store(target_.value, ir::flatten(index, node_.shape), epilogue(target_, index, element));
    }
    body.finish();
    return {{shader.finish(ceil_div(chunks, kThreads))}};
  }

  [[nodiscard]] Variant write_new(Aliasing way) const {
    ir::Shape written = node_.shape;
    written[append_.axis] = append_.count;
    const Size chunks = ir::product(written) / width_;
    const size_t run_rank = append_.scattered ? 1 : append_.axis;
    const Size rows_start =
        journal_rows_offset(ir::product(std::span(written).first(run_rank))) / byte_size(node_.type, 1);
    ShaderBuilder shader(target_, "append.comp", kThreads);
    shader.define("CHUNKS", chunks);
    if (way == Aliasing::kJournaled) {
      shader.set_workspace({node_.type, {rows_start + ir::product(written)}});
      shader.define("JOURNAL", shader.buffer(kWorkspace, true));
      shader.define("CHUNKS_IN_RUN", ir::product(std::span(written).subspan(run_rank)) / width_);
    }

    Body body(shader, "chunk");
    const Size start = body.index("chunk", chunks) * width_;
    for (int64_t lane = 0; lane < width_; ++lane) {
      ir::Index index = ir::unflatten(start + lane, written);
      const Size first = first_at(index);
      const Expr element = instantiate(append_.fresh, index);
      index[append_.axis] = append_.scattered ? first : index[append_.axis] + first;
      body.store(target_.value, ir::flatten(index, node_.shape),
                 way == Aliasing::kApart ? epilogue(target_, index, element) : element,
                 append_.scattered ? ~below(first, 0) : ir::boolean(true));
      if (way != Aliasing::kJournaled) continue;
      body.store(kWorkspace, rows_start + start + lane, element);
      if (lane == 0) body.assign("first", cast(value_of(first), DType::kI32));
    }
    body.finish();
    return {{shader.finish(ceil_div(chunks, kThreads))}};
  }

  [[nodiscard]] Size first_at(const ir::Index& index) const { return to_size(instantiate(append_.first, index)); }

  [[nodiscard]] Expr element_at(const ir::Index& index, const Size& first) const {
    const Size& place = index[append_.axis];
    const Expr kept = instantiate(append_.kept, index);
    Expr old = append_.clears ? ir::when(below(place, first), kept) : kept;
    if (append_.count.is(0)) return old;
    ir::Index own = index;
    own[append_.axis] = place - first;
    return ir::branch(within(place - first, append_.count), instantiate(append_.fresh, own), old);
  }

  Target target_;
  const ir::Node& node_;
  const ir::Append& append_;
  int64_t width_;
};

}  // namespace

std::string_view candidate_name(Aliasing way) {
  if (way == Aliasing::kApart) return "append/apart";
  return way == Aliasing::kInPlace ? "append/in-place" : "append/journaled";
}

std::unique_ptr<Kernel> make_append(const Target& target) { return kernel_for<AppendKernel, ir::Append>(target); }

}  // namespace ortvk::kernels
