// Fills in a GLSL template: its constants, its parameters, and the bodies of the functions that hold fused expressions.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "kernels/kernel.h"

namespace ortvk::kernels {

/// How a buffer's elements are laid out.
struct Storage {
  ir::DType type = ir::DType::kF32;
  ir::Shape shape;
};

class ShaderBuilder {
 public:
  ShaderBuilder(const Target& target, std::string file, int threads);

  void define(std::string_view name, const std::string& text);
  /// A constant size is baked in; any other reaches the shader as a parameter.
  void define(std::string_view name, const ir::Size& size) { define(name, index_parameter(size)); }
  /// Replaces `@name@` in the template.
  void fill(const std::string& name, std::string body) { bodies_[name] = std::move(body); }

  /// Lets expressions load from and store to `kWorkspace`.
  void set_workspace(Storage storage) { workspace_ = std::move(storage); }
  [[nodiscard]] Storage storage_of(ir::ValueId value) const;
  /// Runs the shader with the device's fixed subgroup size, if it has one and `threads` is a multiple of it.
  void use_subgroups();
  /// The same, and defines the shape of the device's cooperative matrices, which it must have.
  void use_matrices(bool of_bytes = false);

  // GLSL for parameters, which are declared as they are first asked for.
  std::string buffer(ir::ValueId value, bool written);
  std::string index_parameter(const ir::Size& size);
  std::string parameter(const ir::Expr& uniform);
  /// A constant that is baked in, unless that would cost many pipelines.
  std::string literal(const ir::Expr& constant);
  /// An int that stays a parameter though it is constant, so that shaders which differ only in it are one.
  std::string unbaked(int value);
  /// Notes a type that the shader computes in, since float64 needs declarations of its own.
  void note_type(ir::DType type) { uses_float64_ |= type == ir::DType::kF64; }

  /// Has the dispatch run `count` times, which may be none. Each run sees what the ones before it wrote.
  void repeat(const ir::Size& count) { dispatch_.repeats = count; }

  Dispatch finish(const ir::Size& groups, const ir::Size& flops = 0, std::string stage = "");

 private:
  [[nodiscard]] std::string expand(std::string_view file) const;

  Target target_;
  std::string file_;
  int threads_;
  std::string defines_;
  std::string literal_types_;  ///< A letter for each.
  std::map<std::string, std::string> bodies_;
  Storage workspace_;
  Dispatch dispatch_;
  bool uses_float64_ = false;
};

}  // namespace ortvk::kernels
