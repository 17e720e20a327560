// The fused expressions that every attention shader takes, as attention_place.glsl and its tiers declare them.
#pragma once

#include <cstdint>
#include <string>

#include "kernels/body.h"

namespace ortvk::kernels {

class AttentionBodies {
 public:
  explicit AttentionBodies(const Target& target);

  /// Defines the sizes, and writes a query's range of keys and its sink.
  void write_place(ShaderBuilder& shader, int64_t tile_queries) const;

  /// Loads vector number `vector` of `width` features, of the `depth` that the shader holds. `lines` counts the
  /// queries or the keys. With `as_halves` it sets the uvec4 `operand`, and otherwise the elements of `operand`.
  struct Load {
    ir::Expr element;
    ir::Size lines;
    int64_t features = 0;
    int64_t depth = 0;
    int64_t width = 0;
    bool as_halves = false;
  };
  void write_load(ShaderBuilder& shader, const std::string& name, const Load& load) const;
  /// Sets `holds` to a condition on a batch and a key.
  void write_test(ShaderBuilder& shader, const std::string& name, const ir::Expr& condition) const;
  void write_score(ShaderBuilder& shader, int64_t width) const;
  void write_store(ShaderBuilder& shader, int64_t width) const;

  [[nodiscard]] ir::Size batches() const { return ir::product(batch_shape_); }
  [[nodiscard]] const ir::Size& queries() const { return node_.shape[batch_shape_.size()]; }
  [[nodiscard]] int64_t value_features() const { return node_.shape.back().offset(); }
  [[nodiscard]] const ir::Attention& attention() const { return attention_; }
  /// If every query saw every key.
  [[nodiscard]] ir::Size flops() const;

 private:
  [[nodiscard]] ir::Index batch_of(Body& body) const;
  [[nodiscard]] bool has_whole_chunks(const ir::Expr& load, int64_t width) const;

  Target target_;
  const ir::Node& node_;
  const ir::Attention& attention_;
  ir::Shape batch_shape_;
};

}  // namespace ortvk::kernels
