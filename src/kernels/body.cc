#include "kernels/body.h"

#include <cmath>
#include <utility>

#include "ir/error.h"
#include "ir/polynomial.h"
#include "ir/rewrite.h"
#include "kernels/syntax.h"

namespace ortvk::kernels {

using ir::DType;
using ir::Expr;
using ir::Op;
using ir::Size;

namespace {

/// A body's variables are locals numbered from here, clear of any primitive's.
constexpr int kFirstVariable = 1000;

bool is_varying_index(const Expr& expr) { return expr.op() == Op::kSize && !expr.dependence().uniform(); }

/// Whether it is a power of two that is far from float32's limits.
bool has_exact_reciprocal(const Expr& x) {
  if (x.op() != Op::kConstant || x.type() != DType::kF32) return false;
  int exponent = 0;
  return std::abs(std::frexp(x->constant.real(), &exponent)) == 0.5 && std::abs(exponent) < 64;
}

}  // namespace

Size Body::index(std::string name, const Size& extent) {
  indices_.push_back(std::move(name));
  return Size::axis(indices_.size() - 1, extent);
}

Expr Body::variable(std::string text, DType type) {
  variables_.push_back(std::move(text));
  return ir::local(kFirstVariable + static_cast<int>(variables_.size()) - 1, type);
}

void Body::assign(std::string target, Expr value) { assignments_.push_back({std::move(target), {std::move(value)}}); }

void Body::assign_packed(std::string target, DType type, std::vector<Expr> values) {
  assignments_.push_back({std::move(target), std::move(values), type});
}

void Body::assign_bits(std::string target, std::vector<Expr> loads) {
  assignments_.push_back({std::move(target), std::move(loads), {}, true});
}

void Body::store(ir::ValueId buffer, const Size& position, const Expr& value, const Expr& active) {
  if (!active.is(0)) stores_.add(buffer, position, active, ir::only_if(active, value));
}

void Body::finish() {
  for (const Assignment& assignment : assignments_) {
    for (const Expr& value : assignment.values) gather_loads(value);
  }
  for (const Run& run : stores_.list) {
    gather_loads(run.active);
    gather_loads(value_of(run.base));
    for (const auto& [offset, value] : run.elements) gather_loads(value);
  }
  // Everything is read before anything is assigned, so a target may also be a variable.
  std::string results;
  for (const auto& [target, values, type, as_bits] : assignments_) {
    const auto plain = [&] { return values.size() == 1 ? emit(values.front()) : emit_packed(type, values); };
    results += cat("  ", target, " = ", as_bits ? emit_bits(values.front()) : plain(), ";\n");
  }
  for (const Run& run : stores_.list) {
    for (const auto& [offset, value] : run.elements) emit(value);
  }
  for (const Run& run : stores_.list) emit_stores(run);
  shader_.fill(name_, text_ + results + ending_);
}

std::string Body::declare(const ir::Hash& key, const std::string& type, const std::string& text) {
  std::string name = cat("v", names_.size());
  text_ += cat("  const ", type, " ", name, " = ", text, ";\n");
  return names_.emplace(key, std::move(name)).first->second;
}

std::string Body::emit(const Expr& expr) {
  shader_.note_type(expr.type());
  if (expr.op() == Op::kConstant) return shader_.literal(expr);
  if (expr.dependence().uniform()) return shader_.parameter(expr);
  if (const auto known = names_.find(expr.hash()); known != names_.end()) return known->second;
  const std::string text = spell(expr);
  return declare(expr.hash(), glsl_type(expr.type()), text);
}

std::string Body::spell(const Expr& expr) {
  switch (expr.op()) {
    case Op::kSize:
      return glsl_cast(emit(expr->sizes.front()), DType::kI32, DType::kI64);
    case Op::kNonNegative:
      return emit(expr->sizes.front()) + " >= 0";
    case Op::kIsZero:
      return emit(expr->sizes.front()) + " == 0";
    case Op::kLocal:
      return variables_.at(static_cast<size_t>(expr->id - kFirstVariable));
    case Op::kLoad:
      return emit_load(expr);
    default:
      break;
  }
  if (expr.op() == Op::kCast && is_varying_index(expr.operand(0))) {
    return glsl_cast(emit(expr.operand(0)->sizes.front()), DType::kI32, expr->target);
  }
  for (size_t side = 0; side < 2 && expr.op() == Op::kAdd && expr.type() == DType::kF32; ++side) {
    const Op function = expr.operand(side).op();
    if ((function == Op::kErf || function == Op::kTanh) && expr.operand(1 - side).is(1)) {
      return cat("one_plus_", name_of(function), "(", emit(expr.operand(side).operand(0)), ")");
    }
  }
  if (expr.op() == Op::kDivide && has_exact_reciprocal(expr.operand(1))) {
    const std::string dividend = emit(expr.operand(0));
    return cat("op_multiply(", dividend, ", ", emit(reciprocal(expr.operand(1))), ")");
  }
  if (expr.op() == Op::kAccumulate && expr.operand(1).op() == Op::kMultiply) {
    const std::string total = emit(expr.operand(0));
    const std::string first = emit(expr.operand(1).operand(0));
    return cat(total, " + ", first, " * ", emit(expr.operand(1).operand(1)));
  }
  std::vector<std::string> operands;
  for (const Expr& operand : expr->operands) {
    // A known exponent saves a loop.
    const bool is_baked = expr.op() == Op::kPow && operand.op() == Op::kConstant;
    operands.push_back(is_baked ? glsl_constant(operand.type(), operand->constant) : emit(operand));
  }
  if (expr.op() != Op::kRequire) return glsl_operation(expr, operands);
  const std::string status = shader_.buffer(kStatus, true);
  return cat("require(", operands[0], ", ", operands[1], ", ", status, ", ", shader_.unbaked(expr->id + 1), ")");
}

std::string Body::emit(const Size& size) {
  if (size.is_constant()) return shader_.literal(cast(value_of(size), DType::kI32));
  if (size.dependence().uniform()) return shader_.index_parameter(size);
  if (const auto known = names_.find(size.hash()); known != names_.end()) return known->second;
  if (size.offset() != 0) {
    const std::string rest = emit(size - size.offset());
    return declare(size.hash(), "int", cat(rest, " + ", emit(Size(size.offset()))));
  }
  if (const ir::Atom* atom = sole_atom(size)) return emit(*atom);
  const ir::Separation parts = order_.separate(size);
  std::string sum = parts.uniform.is(0) ? "" : emit(parts.uniform);
  for (const auto& [factor, rest] : parts.varying) {
    std::string product = factor.is(1) ? "" : shader_.index_parameter(factor);
    for (const ir::AtomPtr& atom : rest.factors) product += cat(product.empty() ? "" : " * ", emit(*atom));
    sum += cat(sum.empty() ? "" : " + ", product);
  }
  return declare(size.hash(), "int", sum);
}

std::string Body::emit(const ir::Atom& atom) {
  using Kind = ir::Atom::Kind;
  if (atom.kind == Kind::kAxis) return indices_.at(static_cast<size_t>(atom.id));
  if (const auto known = names_.find(atom.hash); known != names_.end()) return known->second;
  if (atom.kind == Kind::kOpaque)
    return declare(atom.hash, "int", glsl_cast(emit(atom.value), atom.value.type(), DType::kI32));
  std::string function = atom.kind == Kind::kMin ? "min" : "max";
  const bool divides = atom.kind == Kind::kQuotient || atom.kind == Kind::kRemainder;
  if (divides) {
    function = cat(is_nonnegative(atom.a) ? "" : "floor_", atom.kind == Kind::kQuotient ? "quotient" : "modulo");
  }
  const auto [a, b] = order_.operands(atom);
  const std::string first = emit(a);
  const std::string second = divides && b.is_constant() ? shader_.index_parameter(b) : emit(b);
  return declare(atom.hash, "int", cat(function, "(", first, ", ", second, ")"));
}

}  // namespace ortvk::kernels
