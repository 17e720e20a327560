#include "kernels/term_order.h"

#include <algorithm>

namespace ortvk::kernels {

using ir::Atom;
using ir::Expr;
using ir::Size;

TermOrder::Key& TermOrder::Key::add(const Key& part) {
  form.add(part.form);
  values += part.values;
  return *this;
}

ir::Separation TermOrder::separate(const Size& size) {
  ir::Separation parts = ir::separate(size);
  for (auto& [factor, rest] : parts.varying) {
    std::ranges::stable_sort(rest.factors, {}, [&](const ir::AtomPtr& atom) { return key_of(*atom); });
  }
  std::ranges::stable_sort(parts.varying, {}, [&](const auto& term) { return key_of(term); });
  return parts;
}

std::pair<Size, Size> TermOrder::operands(const Atom& atom) {
  const bool commute = atom.kind == Atom::Kind::kMin || atom.kind == Atom::Kind::kMax;
  return commute && key_of(atom.b) < key_of(atom.a) ? std::pair(atom.b, atom.a) : std::pair(atom.a, atom.b);
}

TermOrder::Key TermOrder::key_of(const Expr& expr) {
  if (expr.op() == ir::Op::kConstant) return {expr.hash()};
  if (expr.dependence().uniform()) return {};  // Every parameter looks the same.
  if (const auto known = known_.find(expr.hash()); known != known_.end()) return known->second;
  Key key;
  key.form.add(static_cast<uint64_t>(expr.op())).add(static_cast<uint64_t>(expr.type()));
  if (expr.op() == ir::Op::kLocal) key.form.add(expr->id);
  if (expr.op() == ir::Op::kLoad) key.values = static_cast<uint64_t>(expr->id);
  for (const Expr& operand : expr->operands) key.add(key_of(operand));
  for (const Size& size : expr->sizes) key.add(key_of(size));
  return known_[expr.hash()] = key;
}

TermOrder::Key TermOrder::key_of(const Size& size) {
  if (size.is_constant()) return {size.hash()};
  if (size.dependence().uniform()) return {};
  if (const auto known = known_.find(size.hash()); known != known_.end()) return known->second;
  const ir::Separation parts = separate(size);
  Key key = key_of(parts.uniform);
  for (const auto& term : parts.varying) key.add(key_of(term));
  return known_[size.hash()] = key;
}

TermOrder::Key TermOrder::key_of(const Atom& atom) {
  Key key;
  key.form.add(static_cast<uint64_t>(atom.kind)).add(atom.id);
  if (atom.kind == Atom::Kind::kAxis) return key;
  if (atom.kind == Atom::Kind::kOpaque) return key.add(key_of(atom.value));
  const auto [a, b] = operands(atom);
  return key.add(key_of(a)).add(key_of(b));
}

TermOrder::Key TermOrder::key_of(const std::pair<Size, ir::Term>& term) {
  Key key = key_of(term.first);
  for (const ir::AtomPtr& atom : term.second.factors) key.add(key_of(*atom));
  return key;
}

}  // namespace ortvk::kernels
