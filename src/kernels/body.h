// Turns expressions into the straight-line body of one GLSL function.
//
// Kernels vectorise by asking for the same expression at neighbouring indices. Equal parts are then computed once, and
// loads and stores whose addresses are provably adjacent and aligned become one wide access.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "ir/expr.h"
#include "kernels/shader_builder.h"
#include "kernels/term_order.h"

namespace ortvk::kernels {

class Body {
 public:
  /// `name` is the template's placeholder.
  Body(ShaderBuilder& shader, std::string name) : shader_(shader), name_(std::move(name)) {}

  /// An int that is in scope, and lies in [0, extent).
  ir::Size index(std::string name, const ir::Size& extent);
  /// Any other value that is in scope.
  ir::Expr variable(std::string text, ir::DType type);

  void assign(std::string target, ir::Expr value);
  /// Sets a uvec4 to as many values as fill it, stored as `type`.
  void assign_packed(std::string target, ir::DType type, std::vector<ir::Expr> values);
  /// Sets the low bits of a uint to those of loads that are neighbours, and that one aligned access of at most 32 bits
  /// reads.
  void assign_bits(std::string target, std::vector<ir::Expr> loads);
  /// Statements that follow the assignments.
  void append(const std::string& statements) { ending_ += statements; }
  /// Where `active` is false, nothing is stored and `value` reads nothing.
  void store(ir::ValueId buffer, const ir::Size& position, const ir::Expr& value,
             const ir::Expr& active = ir::boolean(true));

  /// Makes every store depend on a bool that is in scope. Unlike `active`, it does not keep values from being read.
  void store_only_if(std::string condition) { store_condition_ = std::move(condition); }

  /// Writes the body into the shader.
  void finish();

 private:
  struct Assignment {
    std::string target;
    std::vector<ir::Expr> values;
    ir::DType packed_as{};
    bool as_bits = false;
  };
  /// Accesses to one buffer under one condition, whose positions differ by constants.
  struct Run {
    ir::ValueId buffer = 0;
    ir::Size base;
    ir::Expr active;
    std::map<int64_t, ir::Expr> elements;  ///< By distance from the base.
  };
  /// The part of a run that one instruction moves.
  struct Access {
    int64_t first = 0;
    int64_t width = 1;
  };
  struct Runs {
    std::vector<Run> list;
    ir::HashMap<size_t> numbers;

    size_t add(ir::ValueId buffer, const ir::Size& position, const ir::Expr& active, const ir::Expr& element);
  };
  struct Place {
    size_t run = 0;
    int64_t offset = 0;
  };

  void gather_loads(const ir::Expr& expr);
  [[nodiscard]] Access access_of(const Run& run, int64_t offset) const;
  std::string address_of(const Run& run, const Access& access, bool written);
  std::string raw_load(const Run& run, const Access& access);
  std::string emit_load(const ir::Expr& load);
  std::string emit_packed(ir::DType type, std::span<const ir::Expr> values);
  std::string emit_bits(const ir::Expr& first_load);
  void emit_stores(const Run& run);

  std::string emit(const ir::Expr& expr);
  std::string spell(const ir::Expr& expr);
  std::string emit(const ir::Size& size);
  std::string emit(const ir::Atom& atom);
  std::string declare(const ir::Hash& key, const std::string& type, const std::string& text);

  ShaderBuilder& shader_;
  std::string name_;
  std::string store_condition_;
  std::vector<std::string> indices_;
  std::vector<std::string> variables_;
  std::vector<Assignment> assignments_;
  Runs loads_;
  Runs stores_;
  ir::HashMap<Place> places_;
  ir::HashMap<std::string> names_;
  TermOrder order_;
  std::string text_;
  std::string ending_;
};

}  // namespace ortvk::kernels
