// Scalar expressions: what a primitive computes for one element.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "ir/dtype.h"
#include "ir/scalar.h"
#include "ir/shape.h"
#include "ir/size.h"

namespace ortvk::ir {

/// A node of a `Graph`, and the tensor that it yields.
using ValueId = int;

struct ExprNode;

/// An immutable graph of scalar operations. Constructing one folds constants.
///
/// Both operands of an operation have the same type, which is never a 16-bit float; a plain number takes the type of
/// the other operand. Every operand is evaluated, those of `select` too: `when` and `branch` keep loads in bounds.
class Expr {
 public:
  Expr() = default;
  Expr(double literal);  // NOLINT(google-explicit-constructor)
  template <std::integral Integer>
  Expr(Integer literal) : Expr(whole_literal(static_cast<int64_t>(literal))) {}  // NOLINT(google-explicit-constructor)
  explicit Expr(ExprNode node);

  [[nodiscard]] bool defined() const { return node_ != nullptr; }
  const ExprNode* operator->() const { return node_.get(); }
  [[nodiscard]] Op op() const;
  [[nodiscard]] DType type() const;
  [[nodiscard]] Hash hash() const;
  [[nodiscard]] Dependence dependence() const;
  [[nodiscard]] const Expr& operand(size_t i) const;
  /// Whether this is the constant `value`.
  [[nodiscard]] bool is(double value) const;

 private:
  static Expr whole_literal(int64_t value);

  std::shared_ptr<const ExprNode> node_;
};

struct ExprNode {
  Op op = Op::kConstant;
  DType type = DType::kF32;
  std::vector<Expr> operands;  ///< For a load, the condition under which it reads; otherwise it gives zero.
  std::vector<Size> sizes;     ///< A load's coordinates, or the size that a leaf holds or tests.
  Scalar constant;
  int id = 0;                  ///< A load's value, a local's number or a requirement's message.
  DType target = DType::kF32;  ///< What a conversion converts to.
  DType source = DType::kF32;  ///< What a bitcast converts from.
  bool literal = false;        ///< A plain number, which has no type of its own yet.
  Hash hash;
  Dependence dependence;
};

inline bool same(const Expr& a, const Expr& b) { return a.hash() == b.hash(); }

Expr constant(DType type, Scalar value);
Expr boolean(bool value);
/// A size as an int64.
Expr value_of(const Size& size);
/// An integer expression as a size. One that varies within a dispatch is computed in 32 bits.
Size to_size(const Expr& value);
/// An element of a tensor stored as `type`. `index` must be in range wherever `active` holds.
Expr load(ValueId value, DType type, Index index, const Expr& active = boolean(true));
/// A value that the enclosing primitive supplies.
Expr local(int id, DType type);
/// Gives `condition`, and fails the run with the graph's message number `message` if it is false where `active` holds.
Expr require(const Expr& condition, int message, const Expr& active = boolean(true));

/// Conditions on sizes, tested where they are used instead of being decided.
Expr below(const Size& a, const Size& b);
Expr equals(const Size& a, const Size& b);
Expr within(const Size& index, const Size& extent);

Expr cast(const Expr& x, DType to);
/// Reads the bits of `x`, stored as `from`, as the type `to` of the same width.
Expr bitcast(const Expr& x, DType from, DType to);
Expr unary_op(Op op, const Expr& x);
Expr binary_op(Op op, const Expr& a, const Expr& b);
Expr select(const Expr& condition, const Expr& a, const Expr& b);
/// `(code - zero) * scale` in float32, for an integer `code` of up to 16 bits. It stays one operation through the
/// passes, so that a product can tell what its operand is.
Expr dequantized(const Expr& code, const Expr& zero, const Expr& scale);
/// `node`'s operation on other operands and sizes.
Expr rebuild(const Expr& node, std::vector<Expr> operands, std::vector<Size> sizes);

inline Expr operator-(const Expr& x) { return unary_op(Op::kNegate, x); }
inline Expr operator+(const Expr& a, const Expr& b) { return binary_op(Op::kAdd, a, b); }
inline Expr operator-(const Expr& a, const Expr& b) { return binary_op(Op::kSubtract, a, b); }
inline Expr operator*(const Expr& a, const Expr& b) { return binary_op(Op::kMultiply, a, b); }
/// Integers round toward zero and give 0 for a divisor of 0. A whole quotient of floats is exact.
inline Expr operator/(const Expr& a, const Expr& b) { return binary_op(Op::kDivide, a, b); }
/// Has the sign of `a`.
inline Expr operator%(const Expr& a, const Expr& b) { return binary_op(Op::kRemainder, a, b); }
// Logical on bool, bitwise on integers.
inline Expr operator~(const Expr& x) { return unary_op(Op::kNot, x); }
inline Expr operator&(const Expr& a, const Expr& b) { return binary_op(Op::kAnd, a, b); }
inline Expr operator|(const Expr& a, const Expr& b) { return binary_op(Op::kOr, a, b); }
inline Expr operator^(const Expr& a, const Expr& b) { return binary_op(Op::kXor, a, b); }
// Shifting by the type's width or more gives 0.
inline Expr operator<<(const Expr& a, const Expr& b) { return binary_op(Op::kShiftLeft, a, b); }
inline Expr operator>>(const Expr& a, const Expr& b) { return binary_op(Op::kShiftRight, a, b); }
inline Expr operator<(const Expr& a, const Expr& b) { return binary_op(Op::kLess, a, b); }
inline Expr operator<=(const Expr& a, const Expr& b) { return binary_op(Op::kLessEqual, a, b); }
inline Expr operator>(const Expr& a, const Expr& b) { return b < a; }
inline Expr operator>=(const Expr& a, const Expr& b) { return b <= a; }
inline Expr equal(const Expr& a, const Expr& b) { return binary_op(Op::kEqual, a, b); }
// NaN if either operand is.
inline Expr minimum(const Expr& a, const Expr& b) { return binary_op(Op::kMin, a, b); }
inline Expr maximum(const Expr& a, const Expr& b) { return binary_op(Op::kMax, a, b); }
inline Expr clamp(const Expr& x, const Expr& low, const Expr& high) { return minimum(maximum(x, low), high); }

inline Expr pow(const Expr& a, const Expr& b) { return binary_op(Op::kPow, a, b); }
inline Expr abs(const Expr& x) { return unary_op(Op::kAbs, x); }
inline Expr floor(const Expr& x) { return unary_op(Op::kFloor, x); }
inline Expr ceil(const Expr& x) { return unary_op(Op::kCeil, x); }
inline Expr round_even(const Expr& x) { return unary_op(Op::kRoundEven, x); }
inline Expr trunc(const Expr& x) { return unary_op(Op::kTrunc, x); }
inline Expr is_nan(const Expr& x) { return unary_op(Op::kIsNaN, x); }
inline Expr is_inf(const Expr& x) { return unary_op(Op::kIsInf, x); }
/// Faster than `1 / x`, and a few units in the last place less exact.
inline Expr reciprocal(const Expr& x) { return unary_op(Op::kReciprocal, x); }
inline Expr sqrt(const Expr& x) { return unary_op(Op::kSqrt, x); }
inline Expr rsqrt(const Expr& x) { return unary_op(Op::kRsqrt, x); }
inline Expr exp(const Expr& x) { return unary_op(Op::kExp, x); }
inline Expr expm1(const Expr& x) { return unary_op(Op::kExpm1, x); }
inline Expr log(const Expr& x) { return unary_op(Op::kLog, x); }
inline Expr log1p(const Expr& x) { return unary_op(Op::kLog1p, x); }
inline Expr sin(const Expr& x) { return unary_op(Op::kSin, x); }
inline Expr cos(const Expr& x) { return unary_op(Op::kCos, x); }
inline Expr atan(const Expr& x) { return unary_op(Op::kAtan, x); }
inline Expr tanh(const Expr& x) { return unary_op(Op::kTanh, x); }
inline Expr erf(const Expr& x) { return unary_op(Op::kErf, x); }

std::string to_string(const Expr& expr);

}  // namespace ortvk::ir
