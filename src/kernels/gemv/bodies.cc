#include "kernels/gemv/bodies.h"

#include <string>
#include <utility>

#include "ir/error.h"
#include "ir/rewrite.h"
#include "kernels/indexing.h"

namespace ortvk::kernels {

using ir::DType;
using ir::Expr;
using ir::Size;

GemvBodies::GemvBodies(const Target& target)
    : target_(target),
      node_(target.node()),
      product_(std::get<ir::Product>(node_.op)),
      format_(product_.format.value_or(ir::Format{})),
      row_shape_(node_.shape.begin(), node_.shape.end() - 1),
      rows_(ir::product(row_shape_)),
      columns_(node_.shape.back().offset()),
      weights_{product_.b},
      chunks_(ceil_div(product_.extents[0], format_.width).offset()) {
  if (product_.gate.defined()) weights_.push_back(product_.gate);
}

void GemvBodies::write_common(ShaderBuilder& shader) const {
  std::string codes;
  for (const Expr& weight : weights_) {
    codes += cat(codes.empty() ? "" : ", ", shader.buffer(codes_of(weight)->id, false));
  }
  shader.define("CODES", codes);
  shader.define("CODE_BITS", bits(format_.type));
  shader.define("SIGNED_CODES", is_signed_integer(format_.type));
  shader.define("PITCH", format_.pitch / format_.width);
  shader.define("PAIRED_CHUNKS", format_.paired ? ir::Format::kPairedTerms / format_.width : 0);
  shader.define("WEIGHTS", weights_.size());
  shader.define("WIDTH", format_.width);
  shader.define("CHUNKS", chunks_);
  shader.define("ROWS", rows());
  shader.define("COLUMNS", columns_);
  write_starts(shader);
  write_blocks(shader);
  write_store(shader);
}

void GemvBodies::write_halves(ShaderBuilder& shader, int64_t chunks) const {
  Body body(shader, "halves");
  const ir::Index row = row_of(body);
  const Size first = body.index("chunk", chunks) * format_.width;
  for (int64_t vector = 0; vector < format_.width / 8; ++vector) {
    std::vector<Expr> elements;
    for (int64_t lane = 0; lane < 8; ++lane) {
      const Size term = first + vector * 8 + lane;
      elements.push_back(
          ir::when(below(term, product_.extents[0]), instantiate(product_.a, ir::joined(row, ir::Index{0, term}))));
    }
    body.assign_packed(cat("a[", vector, "]"), DType::kF16, std::move(elements));
  }
  body.finish();
}

void GemvBodies::write_starts(ShaderBuilder& shader) const {
  Body body(shader, "starts");
  const ir::Index axes = ir::joined(row_of(body), ir::Index(2));
  for (size_t i = 0; i < weights_.size() && format_.routed; ++i) {
    const Size start = target_.graph.position(instantiate(codes_of(weights_[i]), axes));
    body.assign(cat("starts[", i, "]"), cast(value_of(start / format_.width), DType::kI32));
  }
  body.finish();
}

void GemvBodies::write_row(ShaderBuilder& shader) const {
  Body body(shader, "row");
  const ir::Index row = row_of(body);
  const Size first = body.index("chunk", chunks_) * format_.width;
  Expr statistic = body.variable("statistic", DType::kF32);
  for (int64_t lane = 0; lane < format_.width; ++lane) {
    const ir::Index axes = ir::joined(row, ir::Index{0, first + lane});
    const Expr inside = below(first + lane, product_.extents[0]);
    body.assign(cat("a[", lane, "]"), ir::when(inside, instantiate(product_.a, axes)));
    if (product_.statistic.defined()) statistic = statistic + ir::when(inside, instantiate(product_.statistic, axes));
  }
  body.assign("statistic", statistic);
  body.finish();
}

void GemvBodies::write_blocks(ShaderBuilder& shader) const {
  Body body(shader, "blocks");
  const Size column = body.index("column", columns_);
  const ir::Index axes = ir::joined(format_.routed ? row_of(body) : ir::Index(row_shape_.size()),
                                    ir::Index{column, body.index("chunk", chunks_) * format_.width});
  for (size_t i = 0; i < weights_.size() && is_quantized(); ++i) {
    body.assign(cat("blocks[", i, "].x"), instantiate(weights_[i].operand(2), axes));
    body.assign(cat("blocks[", i, "].y"), instantiate(weights_[i].operand(1), axes));
  }
  body.finish();
}

void GemvBodies::write_store(ShaderBuilder& shader) const {
  Body body(shader, "store");
  ir::Index index = row_of(body);
  index.push_back(body.index("column", columns_));
  std::vector<Expr> totals;
  for (size_t i = 0; i <= weights_.size(); ++i) totals.push_back(body.variable(cat("totals[", i, "]"), DType::kF32));
  body.store(target_.value, ir::flatten(index, node_.shape), instantiate(node_.result, index, totals));
  body.finish();
}

}  // namespace ortvk::kernels
