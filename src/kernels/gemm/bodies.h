// The fused expressions that the product shaders take: their operands' loads, and the epilogue.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/body.h"
#include "kernels/gemm/tiling.h"

namespace ortvk::kernels {

class ProductBodies {
 public:
  /// One operand, and the output axes that it alone depends on.
  struct Side {
    ir::Expr element;
    std::vector<size_t> axes;
    ir::Size extent;
    bool across = false;  ///< Whether its vectors run along `axes` rather than along the depth.
  };

  /// With `halves`, a vector is eight float16 values, and otherwise four of the product's type.
  ProductBodies(const Target& target, const ir::ProductAxes& axes, bool halves);

  /// For gemm_tiles.glsl.
  void write_staged_loads(ShaderBuilder& shader, const Tile& tile) const;
  /// For gemm_direct.comp. Neither side may lie across.
  void write_direct_loads(ShaderBuilder& shader, const Tile& tile) const;
  /// With `partial`, each of the parts stores its plain totals in the workspace.
  void write_store(ShaderBuilder& shader, const Tile& tile, const ir::Size& parts, bool partial) const;

  [[nodiscard]] const ir::Size& batches() const { return batches_; }
  [[nodiscard]] const Side& rows() const { return rows_; }
  [[nodiscard]] const Side& columns() const { return columns_; }
  [[nodiscard]] const ir::Size& depth() const { return depth_; }

 private:
  [[nodiscard]] Side side_of(const ir::Expr& element, const std::vector<size_t>& axes) const;
  [[nodiscard]] ir::Index batch_of(Body& body) const;
  /// Sets `axes` of `index` to the coordinates of their element number `position`.
  void place(ir::Index& index, const std::vector<size_t>& axes, const ir::Size& position) const;
  /// The vector that starts at this row or column and this depth. Past the depth it is zero.
  [[nodiscard]] std::vector<ir::Expr> vector_at(const Side& side, ir::Index index, const ir::Size& line,
                                                const ir::Size& depth) const;
  [[nodiscard]] int64_t chunk_width(const Tile& tile) const;

  Target target_;
  const ir::Node& node_;
  const ir::Product& product_;
  std::vector<size_t> batch_axes_;
  bool halves_;
  int64_t width_;
  ir::Size batches_;
  ir::Size depth_;
  Side rows_;
  Side columns_;
};

}  // namespace ortvk::kernels
