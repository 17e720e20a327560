#include "ir/expr.h"

#include <optional>
#include <utility>

#include "ir/error.h"
#include "ir/polynomial.h"

namespace ortvk::ir {
namespace {

bool is_constant(const Expr& x) { return x.op() == Op::kConstant; }
bool is_comparison(Op op) { return op == Op::kLess || op == Op::kLessEqual || op == Op::kEqual; }

/// Gives a plain number the type of the operand beside it.
std::pair<Expr, Expr> unify(const Expr& a, const Expr& b) {
  if (a->literal && (!b->literal || is_float(b.type()))) return {cast(a, b.type()), b};
  if (b->literal) return {a, cast(b, a.type())};
  if (a.type() != b.type()) fail("internal error: an operation mixes ", a.type(), " and ", b.type());
  return {a, b};
}

/// The operand as a size, if the host's size algebra can take it without overflowing.
std::optional<Size> uniform_size(const Expr& x) {
  if (x.type() != DType::kI64 || !x.dependence().uniform()) return std::nullopt;
  if (x.op() != Op::kSize && !is_constant(x)) return std::nullopt;
  Size size = to_size(x);
  const Interval range = size.interval();
  const bool is_extent = !size.is_constant() && range.low > INT64_MIN;
  return is_extent || (range.low >= -kMaxElements && range.high <= kMaxElements) ? std::optional(size) : std::nullopt;
}

std::optional<Expr> fold_sizes(Op op, const Size& a, const Size& b) {
  const bool rounds_down = is_nonnegative(a) && is_nonnegative(b);
  // clang-format off
  switch (op) {
    case Op::kAdd: return value_of(a + b);
    case Op::kSubtract: return value_of(a - b);
    case Op::kMultiply: return value_of(a * b);
    case Op::kMin: return value_of(min(a, b));
    case Op::kMax: return value_of(max(a, b));
    case Op::kLess: return below(a, b);
    case Op::kLessEqual: return below(a, b + 1);
    case Op::kEqual: return equals(a, b);
    case Op::kDivide: return rounds_down ? std::optional(value_of(a / b)) : std::nullopt;
    case Op::kRemainder: return rounds_down ? std::optional(value_of(a % b)) : std::nullopt;
    default: return std::nullopt;
  }
  // clang-format on
}

std::optional<Expr> fold_logic(Op op, const Expr& a, const Expr& b) {
  if (op != Op::kAnd && op != Op::kOr) return std::nullopt;
  const double neutral = op == Op::kAnd ? 1 : 0;
  if (is_constant(a)) return a.is(neutral) ? b : a;
  if (is_constant(b)) return b.is(neutral) ? a : b;
  if (same(a, b) || (a.op() == op && (same(a.operand(0), b) || same(a.operand(1), b)))) return a;
  return std::nullopt;
}

std::optional<Expr> fold_power(const Expr& x, const Expr& exponent) {
  if (exponent.is(1)) return x;
  if (exponent.is(2)) return x * x;
  if (exponent.is(3)) return x * x * x;
  // Unlike the root, the power of minus infinity is infinite, and that of -0 has no sign.
  if (exponent.is(0.5)) return abs(select(is_inf(x), x, sqrt(x)));
  return std::nullopt;
}

std::optional<Expr> fold_identity(Op op, const Expr& a, const Expr& b) {
  if (a.type() == DType::kBool) return fold_logic(op, a, b);
  const bool whole = is_integer(a.type());
  if (op == Op::kPow) return fold_power(a, b);
  if ((op == Op::kMultiply || op == Op::kDivide) && b.is(1)) return a;
  if (op == Op::kMultiply && a.is(1)) return b;
  if (whole && (op == Op::kAdd || op == Op::kSubtract) && b.is(0)) return a;
  if (whole && op == Op::kAdd && a.is(0)) return b;
  return std::nullopt;
}

Expr nonnegative(const Size& size) {
  if (is_nonnegative(size)) return boolean(true);
  if (is_nonnegative(-1 - size)) return boolean(false);
  return Expr({.op = Op::kNonNegative, .type = DType::kBool, .sizes = {coarsen(size)}});
}

}  // namespace

Expr::Expr(double literal) : Expr({.type = DType::kF64, .constant = Scalar::of(literal), .literal = true}) {}

Expr Expr::whole_literal(int64_t value) { return Expr({.type = DType::kI64, .constant = {value}, .literal = true}); }

Expr::Expr(ExprNode node) {
  node.hash.add(static_cast<uint64_t>(node.op) << 24U | static_cast<uint64_t>(node.type) << 16U |
                static_cast<uint64_t>(node.target) << 8U | static_cast<uint64_t>(node.source));
  node.hash.add(node.constant.integer).add(node.id);
  node.dependence = {.memory = node.op == Op::kLoad || node.op == Op::kRequire, .locals = node.op == Op::kLocal};
  for (const Expr& operand : node.operands) {
    node.hash.add(operand.hash());
    node.dependence |= operand.dependence();
  }
  for (const Size& size : node.sizes) {
    node.hash.add(size.hash());
    node.dependence |= size.dependence();
  }
  node_ = std::make_shared<const ExprNode>(std::move(node));
}

Op Expr::op() const { return node_->op; }
DType Expr::type() const { return node_->type; }
Hash Expr::hash() const { return node_->hash; }
Dependence Expr::dependence() const { return node_->dependence; }
const Expr& Expr::operand(size_t i) const { return node_->operands.at(i); }

bool Expr::is(double value) const {
  return op() == Op::kConstant && convert(node_->constant, type(), DType::kF64).real() == value;
}

Expr constant(DType type, Scalar value) { return Expr({.type = arithmetic_type(type), .constant = value}); }

Expr boolean(bool value) {
  static const Expr kTrue = constant(DType::kBool, {1});
  static const Expr kFalse = constant(DType::kBool, {0});
  return value ? kTrue : kFalse;
}

Expr value_of(const Size& size) {
  if (size.is_constant()) return constant(DType::kI64, {size.offset()});
  return Expr({.op = Op::kSize, .type = DType::kI64, .sizes = {size}});
}

Size to_size(const Expr& value) {
  if (is_float(value.type())) fail("internal error: a ", value.type(), " used as a size");
  if (is_constant(value)) return value->constant.integer;
  if (value.op() == Op::kSize) return value->sizes.front();
  if (value.op() == Op::kCast && value.operand(0).op() == Op::kSize && value.type() != DType::kBool) {
    const Size& size = value.operand(0)->sizes.front();
    const Interval range = size.interval();
    if (range.low >= lowest(value.type()).integer && range.high <= highest(value.type()).integer) return size;
  }
  Interval range;
  if (bits(value.type()) < 64) range = {lowest(value.type()).integer, highest(value.type()).integer};
  return make_atom({.kind = Atom::Kind::kOpaque, .value = value, .interval = range});
}

Expr load(ValueId value, DType type, Index index, const Expr& active) {
  if (active.is(0)) return cast(0, type);
  return Expr(
      {.op = Op::kLoad, .type = arithmetic_type(type), .operands = {active}, .sizes = std::move(index), .id = value});
}

Expr local(int id, DType type) { return Expr({.op = Op::kLocal, .type = arithmetic_type(type), .id = id}); }

Expr require(const Expr& condition, int message, const Expr& active) {
  if (condition.is(1) || active.is(0)) return condition;
  return Expr({.op = Op::kRequire, .type = DType::kBool, .operands = {condition, active}, .id = message});
}

Expr below(const Size& a, const Size& b) {
  if (a.interval().high < b.interval().low) return boolean(true);
  if (a.interval().low >= b.interval().high) return boolean(false);
  const auto extreme = [](const Size& size) {
    const Interval range = size.interval();
    return size.dependence().uniform() && (range.low < INT64_MIN / 2 || range.low > INT64_MAX / 2);
  };
  // The difference of values that may be anywhere in int64, such as a Slice's bounds, may not fit.
  if (extreme(a) || extreme(b)) {
    return Expr({.op = Op::kLess, .type = DType::kBool, .operands = {value_of(a), value_of(b)}});
  }
  return nonnegative(b - a - 1);
}

Expr equals(const Size& a, const Size& b) {
  if (same(a, b)) return boolean(true);
  if (below(a, b).is(1) || below(b, a).is(1)) return boolean(false);
  if (a.dependence().uniform() && b.dependence().uniform()) {
    return Expr({.op = Op::kEqual, .type = DType::kBool, .operands = {value_of(a), value_of(b)}});
  }
  return Expr({.op = Op::kIsZero, .type = DType::kBool, .sizes = {a - b}});
}

Expr within(const Size& index, const Size& extent) { return below(-1, index) & below(index, extent); }

Expr cast(const Expr& x, DType to) {
  if (is_float8(to)) to = DType::kU8;
  if (is_constant(x)) return constant(to, convert(x->constant, x.type(), to));
  if (x.type() == to || (x.op() == Op::kCast && x->target == to)) return x;
  if (to == DType::kI64 && x.op() == Op::kCast && x.type() == DType::kI32 && x.operand(0).op() == Op::kSize) {
    const Interval range = x.operand(0)->sizes.front().interval();
    if (range.low >= INT32_MIN && range.high <= INT32_MAX) return x.operand(0);
  }
  return Expr({.op = Op::kCast, .type = arithmetic_type(to), .operands = {x}, .target = to});
}

Expr bitcast(const Expr& x, DType from, DType to) {
  if (from == to) return x;
  if (is_constant(x)) return constant(to, bitcast(x->constant, from, to));
  return Expr({.op = Op::kBitcast, .type = arithmetic_type(to), .operands = {x}, .target = to, .source = from});
}

Expr unary_op(Op op, const Expr& x) {
  const bool is_test = op == Op::kIsNaN || op == Op::kIsInf;
  if (!is_float(x.type())) {
    if (is_test) return boolean(false);
    if (op == Op::kFloor || op == Op::kCeil || op == Op::kRoundEven || op == Op::kTrunc) return x;
  }
  const DType type = is_test ? DType::kBool : x.type();
  if (is_constant(x)) {
    return Expr({.type = type, .constant = apply(op, x.type(), x->constant), .literal = x->literal && !is_test});
  }
  if (op == Op::kNot && x.op() == Op::kNot) return x.operand(0);
  if (op == Op::kNot && x.op() == Op::kNonNegative) return nonnegative(-1 - x->sizes.front());
  if (const auto size = uniform_size(x); size && op == Op::kNegate) return value_of(-*size);
  return Expr({.op = op, .type = type, .operands = {x}});
}

Expr binary_op(Op op, const Expr& a, const Expr& b) {
  const auto [x, y] = unify(a, b);
  const DType type = is_comparison(op) ? DType::kBool : x.type();
  if (is_constant(x) && is_constant(y)) {
    const bool literal = a->literal && b->literal && !is_comparison(op);
    return Expr({.type = type, .constant = apply(op, x.type(), x->constant, y->constant), .literal = literal});
  }
  if (const auto folded = fold_identity(op, x, y)) return *folded;
  const auto first = uniform_size(x);
  const auto second = uniform_size(y);
  if (first && second) {
    if (const auto folded = fold_sizes(op, *first, *second)) return *folded;
  }
  return Expr({.op = op, .type = type, .operands = {x, y}});
}

Expr select(const Expr& condition, const Expr& a, const Expr& b) {
  const auto [x, y] = unify(a, b);
  if (is_constant(condition)) return condition.is(0) ? y : x;
  if (same(x, y)) return x;
  return Expr({.op = Op::kSelect, .type = x.type(), .operands = {condition, x, y}});
}

Expr dequantized(const Expr& code, const Expr& zero, const Expr& scale) {
  const auto real = [](const Expr& x) { return cast(x, DType::kF32); };
  if (code.op() != Op::kLoad) return (real(code) - real(zero)) * real(scale);
  return Expr({.op = Op::kDequantize, .type = DType::kF32, .operands = {code, real(zero), real(scale)}});
}

Expr rebuild(const Expr& node, std::vector<Expr> operands, std::vector<Size> sizes) {
  // clang-format off
  switch (node.op()) {
    case Op::kConstant:
    case Op::kLocal: return node;
    case Op::kSize: return value_of(sizes[0]);
    case Op::kNonNegative: return nonnegative(sizes[0]);
    case Op::kIsZero: return equals(sizes[0], 0);
    case Op::kLoad: return load(node->id, node.type(), std::move(sizes), operands[0]);
    case Op::kRequire: return require(operands[0], node->id, operands[1]);
    case Op::kCast: return cast(operands[0], node->target);
    case Op::kBitcast: return bitcast(operands[0], node->source, node->target);
    case Op::kSelect: return select(operands[0], operands[1], operands[2]);
    case Op::kDequantize: return dequantized(operands[0], operands[1], operands[2]);
    default:
      return operands.size() == 1 ? unary_op(node.op(), operands[0]) : binary_op(node.op(), operands[0], operands[1]);
  }
  // clang-format on
}

}  // namespace ortvk::ir
