// The fused expressions of a GEMM's shaders: its operands' loads, and its epilogue.
#pragma once

#include <cstdint>
#include <string>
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

  ProductBodies(const Target& target, const ir::ProductAxes& axes, const Arithmetic& arithmetic);

  /// For gemm_tiles.glsl.
  void write_staged_loads(ShaderBuilder& shader, const Tile& tile) const;
  /// For gemm_quads.glsl. Neither side may lie across.
  void write_direct_loads(ShaderBuilder& shader, const Tile& tile) const;
  /// With `partial`, each of the parts stores its plain totals in the workspace.
  void write_store(ShaderBuilder& shader, const Tile& tile, const ir::Size& parts, bool partial) const;

  [[nodiscard]] bool is_coded() const { return is_coded_; }
  [[nodiscard]] const ir::Size& batches() const { return batches_; }
  [[nodiscard]] const Side& rows() const { return rows_; }
  [[nodiscard]] const Side& columns() const { return columns_; }
  [[nodiscard]] const ir::Size& depth() const { return depth_; }

 private:
  [[nodiscard]] Side side_of(const ir::Expr& element, const std::vector<size_t>& axes) const;
  [[nodiscard]] ir::Index batch_of(Body& body) const;
  /// Sets `axes` of `index` to the coordinates of their element number `position`.
  void place(ir::Index& index, const std::vector<size_t>& axes, const ir::Size& position) const;
  /// `element` in each lane of the vector that starts at this row or column and this depth. Past the depth it is zero.
  [[nodiscard]] std::vector<ir::Expr> vector_at(const Side& side, const ir::Expr& element, ir::Index index,
                                                const ir::Size& line, const ir::Size& depth) const;
  /// Whether the columns' vectors are eight neighbouring codes with one zero and one scale, for codes.glsl.
  [[nodiscard]] bool has_coded_columns() const;
  /// One vector of floats, packed if the arithmetic has them so, or of such codes.
  void write_vector(Body& body, const std::string& target, const Side& side, const ir::Index& batch,
                    const ir::Size& line, const ir::Size& depth) const;
  void define_codes(ShaderBuilder& shader) const;
  void write_bytes(Body& body, const Side& side, const ir::Index& batch, const ir::Size& line,
                   const ir::Size& depth) const;
  /// What gemm_zeros.glsl and gemm_dot4_blocks.comp need of each row or column beside its codes.
  void write_zeros(ShaderBuilder& shader, const Side& side, const std::string& letter) const;
  void write_scales(ShaderBuilder& shader, const Side& side, const std::string& letter, const Tile& tile) const;
  [[nodiscard]] int64_t chunk_width(const Tile& tile) const;

  Target target_;
  const ir::Node& node_;
  const ir::Product& product_;
  std::vector<size_t> batch_axes_;
  const Arithmetic& arithmetic_;
  int64_t width_;  ///< The rows or columns of a vector that lies across.
  ir::Size batches_;
  ir::Size depth_;
  Side rows_;
  Side columns_;
  bool is_coded_ = has_coded_columns();
};

}  // namespace ortvk::kernels
