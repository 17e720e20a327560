// The fused expressions of a GEMV's shaders, for gemv_operands.glsl.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/body.h"

namespace ortvk::kernels {

class GemvBodies {
 public:
  /// The node is a product that has a format.
  explicit GemvBodies(const Target& target);

  /// All but the row.
  void write_common(ShaderBuilder& shader) const;
  /// A chunk of the row as floats, with its share of the statistic.
  void write_row(ShaderBuilder& shader) const;
  /// The same as float16. `chunks` may be more than there are.
  void write_halves(ShaderBuilder& shader, int64_t chunks) const;

  [[nodiscard]] const ir::Product& product() const { return product_; }
  [[nodiscard]] bool is_quantized() const { return is_integer(format_.type); }
  [[nodiscard]] const ir::Size& rows() const { return rows_; }
  [[nodiscard]] int64_t columns() const { return columns_; }
  [[nodiscard]] int64_t weight_count() const { return std::ssize(weights_); }
  /// Of one load each, along the depth.
  [[nodiscard]] int64_t chunks() const { return chunks_; }
  [[nodiscard]] ir::Size flops() const { return rows() * product_.extents[0] * (2 * columns_ * weight_count()); }

 private:
  [[nodiscard]] ir::Expr codes_of(const ir::Expr& weight) const { return is_quantized() ? weight.operand(0) : weight; }
  [[nodiscard]] ir::Index row_of(Body& body) const { return ir::unflatten(body.index("row", rows()), row_shape_); }
  void write_starts(ShaderBuilder& shader) const;
  void write_blocks(ShaderBuilder& shader) const;
  void write_store(ShaderBuilder& shader) const;

  Target target_;
  const ir::Node& node_;
  const ir::Product& product_;
  ir::Format format_;
  ir::Shape row_shape_;
  ir::Size rows_;
  int64_t columns_;
  std::vector<ir::Expr> weights_;
  int64_t chunks_;
};

}  // namespace ortvk::kernels
