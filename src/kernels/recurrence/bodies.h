// The expressions of a recurrence, as the holes of recurrence_phases.glsl.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kernels/body.h"

namespace ortvk::kernels {

/// A state has at least two axes. The one before the last holds its rows, which are a recurrent layer's batch.
class RecurrenceBodies {
 public:
  struct Layout {
    int threads = 0;
    int lanes = 0;  ///< Threads that share a chunk's terms.
    int block = 1;  ///< Rows in a chunk.
    /// Whether a workgroup has one row of the states in shared memory, and its chunks count within that row.
    bool resident = false;
  };

  explicit RecurrenceBodies(const Target& target);

  [[nodiscard]] const ir::Recurrence& recurrence() const { return recurrence_; }
  [[nodiscard]] const ir::Size& steps() const { return node_.shape[0]; }
  [[nodiscard]] const ir::Shape& state_shape() const { return state_shape_; }
  [[nodiscard]] const ir::Size& rows() const { return state_shape_[row_axis_]; }
  /// Of all rows.
  [[nodiscard]] ir::Size chunks(int block) const { return ir::product(chunk_shape(block)); }
  /// The terms of one element in one step.
  [[nodiscard]] ir::Size terms() const;
  /// The loads that a phase's terms are dealt out in.
  [[nodiscard]] ir::Size loads(size_t phase) const { return recurrence_.extents[phase] / term_width(phase); }
  /// Whether each phase reads the states only along its own row.
  [[nodiscard]] bool has_separate_rows() const;
  [[nodiscard]] ir::Size workspace_bytes() const { return ir::product(workspace_shape_) * byte_size(type_, 1); }

  void write(ShaderBuilder& shader, const Layout& layout) const;

 private:
  [[nodiscard]] int64_t term_width(size_t phase) const;
  [[nodiscard]] ir::Shape chunk_shape(int block) const;
  /// The coordinates in a state of one row of a chunk. The row may lie beyond the last.
  [[nodiscard]] ir::Index place_of(const ir::Size& chunk, const ir::Size& row, int block) const;
  /// The chunk that is in scope, counted among all rows' chunks.
  [[nodiscard]] ir::Size chunk_of(Body& body, const Layout& layout) const;
  [[nodiscard]] ir::Expr exists(const ir::Index& place, int block) const;
  /// All loop axes, with each phase's own at `term`.
  [[nodiscard]] ir::Index axes_at(const ir::Size& step, const ir::Index& place, const ir::Size& term = 0) const;
  [[nodiscard]] std::vector<ir::Expr> load_states(const ir::Size& copy, const ir::Index& place) const;
  /// Those in shared memory. `copy` and `element` are GLSL.
  [[nodiscard]] std::vector<ir::Expr> resident_states(Body& body, const char* copy, const std::string& element) const;
  [[nodiscard]] ir::Size position_of(const ir::Size& copy, size_t state, const ir::Index& place) const;

  void define_phases(ShaderBuilder& shader) const;
  void write_initialize(ShaderBuilder& shader, const Layout& layout) const;
  void write_accumulate(ShaderBuilder& shader, size_t number, const Layout& layout) const;
  void write_update(ShaderBuilder& shader, size_t number, const Layout& layout) const;
  void write_handover(ShaderBuilder& shader, const Layout& layout) const;

  Target target_;
  const ir::Node& node_;
  const ir::Recurrence& recurrence_;
  ir::DType type_;
  ir::Shape state_shape_;
  size_t row_axis_;
  ir::Shape workspace_shape_;
  bool along_terms_;
};

}  // namespace ortvk::kernels
