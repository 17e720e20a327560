// Symbolic integers, for the sizes of tensors and for the index arithmetic inside primitives.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/identity.h"

namespace ortvk::ir {

struct Polynomial;
struct Term;

/// Shaders index with 32-bit integers.
inline constexpr int64_t kMaxElements = INT32_MAX;

/// The values that a size can take. The extremes of int64 stand for "no bound".
struct Interval {
  int64_t low = INT64_MIN;
  int64_t high = INT64_MAX;
};

/// An integer polynomial in canonical form, so that sizes that are equal by algebra are the same size.
///
/// Comparing sizes with == or < is a decision. Unless algebra settles it, the answer comes from the first run's values
/// and leaves a guard (see `Trace`). To test without deciding, use `same`; for a condition inside a shader, `Expr`.
class Size {
 public:
  Size() = default;
  template <std::integral Integer>
  Size(Integer value) : offset_(static_cast<int64_t>(value)) {}  // NOLINT(google-explicit-constructor)
  Size(int64_t offset, std::vector<Term> terms);

  /// A value that each run supplies: an input's extent, or an element that the host reads.
  static Size symbol(int id, Interval range);
  /// The loop variable number `id` of a primitive, in [0, extent).
  static Size axis(size_t id, const Size& extent);

  [[nodiscard]] bool is_constant() const { return polynomial_ == nullptr; }
  [[nodiscard]] bool is(int64_t value) const { return is_constant() && offset_ == value; }
  /// The constant term.
  [[nodiscard]] int64_t offset() const { return offset_; }
  /// The other terms, highest first.
  [[nodiscard]] std::span<const Term> terms() const;
  [[nodiscard]] Hash hash() const;
  [[nodiscard]] Dependence dependence() const;
  [[nodiscard]] Interval interval() const;

  /// The size as a plain number. For a symbolic size this is a decision, so each other value compiles again.
  [[nodiscard]] int64_t fix() const;

  friend Size operator+(const Size& a, const Size& b);
  friend Size operator*(const Size& a, const Size& b);
  Size& operator+=(const Size& other) { return *this = *this + other; }
  Size& operator*=(const Size& other) { return *this = *this * other; }

 private:
  int64_t offset_ = 0;
  std::shared_ptr<const Polynomial> polynomial_;
};

Size operator+(const Size& a, const Size& b);
Size operator*(const Size& a, const Size& b);
/// Adding many sizes one by one takes quadratic time.
Size sum(std::span<const Size> parts);
inline Size operator-(const Size& a) { return a * -1; }
inline Size operator-(const Size& a, const Size& b) { return a + -b; }
/// Rounds down. A symbolic divisor must not be negative; dividing by zero gives an unspecified number.
Size operator/(const Size& a, const Size& b);
Size operator%(const Size& a, const Size& b);
inline Size ceil_div(const Size& a, const Size& b) { return (a + b - 1) / b; }
inline Size round_up(const Size& a, const Size& b) { return ceil_div(a, b) * b; }
Size min(const Size& a, const Size& b);
Size max(const Size& a, const Size& b);

bool operator==(const Size& a, const Size& b);
bool operator<(const Size& a, const Size& b);
inline bool operator>(const Size& a, const Size& b) { return b < a; }
inline bool operator<=(const Size& a, const Size& b) { return !(b < a); }
inline bool operator>=(const Size& a, const Size& b) { return !(a < b); }

// Facts that hold for every run. False means "not shown".
inline bool same(const Size& a, const Size& b) { return a.hash() == b.hash(); }
bool is_nonnegative(const Size& size);
bool is_multiple(const Size& size, const Size& factor);

std::string to_string(const Size& size);

}  // namespace ortvk::ir
