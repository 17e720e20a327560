// Random index arithmetic: what the algebra simplifies or claims must hold at random points.
#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <random>
#include <vector>

#include "ir/polynomial.h"

#include "ir/shape.h"

namespace ortvk::ir {
namespace {

constexpr int kSeeds = 400;
constexpr size_t kPoints = 24;
constexpr size_t kSymbols = 3;

/// A size, and its value at each point by plain arithmetic.
struct Tracked {
  Size size;
  std::vector<int64_t> values;
};

class World {
 public:
  explicit World(int seed) : random_(static_cast<unsigned>(seed)) {
    for (size_t id = 0; id < kSymbols; ++id) {
      symbols_.push_back({Size::symbol(static_cast<int>(id), {0, kMaxElements})});
      for (size_t point = 0; point < kPoints; ++point) symbols_.back().values.push_back(1 + draw(7));
    }
    for (size_t id = 0; id < 3; ++id) {
      const Tracked end = extent();
      extents.push_back(end.size);
      axes.push_back({Size::axis(id, end.size)});
      for (const int64_t n : end.values) axes.back().values.push_back(draw(3) == 0 ? n - 1 : draw(n));
    }
  }

  int64_t draw(int64_t end) { return static_cast<int64_t>(random_() % static_cast<uint64_t>(end)); }
  static Tracked number(int64_t value) { return {value, std::vector(kPoints, value)}; }

  /// Positive at every point.
  Tracked extent() {
    const int64_t kind = draw(8);
    if (kind < 3) return number(1 + draw(8));
    if (kind < 6) return any_of(symbols_);
    const Tracked first = extent();
    return apply(kind == 6 ? '*' : '+', first, extent());
  }

  Tracked expression(int depth) {
    if (depth == 0) return draw(4) == 0 ? number(draw(9) - 4) : draw(5) == 0 ? extent() : any_of(axes);
    const char op = "++-**//%%<>"[draw(11)];
    const Tracked first = expression(depth - 1);
    return apply(op, first, op == '*' || op == '/' || op == '%' ? extent() : expression(static_cast<int>(draw(depth))));
  }

  static Tracked apply(char op, const Tracked& a, const Tracked& b) {
    const auto make = [&](const Size& size, auto function) {
      Tracked result{size};
      for (size_t i = 0; i < kPoints; ++i) result.values.push_back(function(a.values[i], b.values[i]));
      return result;
    };
    if (op == '+') return make(a.size + b.size, std::plus());
    if (op == '-') return make(a.size - b.size, std::minus());
    if (op == '*') return make(a.size * b.size, std::multiplies());
    if (op == '/') return make(a.size / b.size, floor_divide);
    if (op == '%') return make(a.size % b.size, [](int64_t x, int64_t y) { return (x % y + y) % y; });
    if (op == '<') return make(min(a.size, b.size), std::ranges::min);
    return make(max(a.size, b.size), std::ranges::max);
  }

  [[nodiscard]] int64_t evaluate(const Size& size, size_t point) const {
    int64_t sum = size.offset();
    for (const Term& term : size.terms()) {
      int64_t product = term.coefficient;
      for (const AtomPtr& factor : term.factors) product *= evaluate(*factor, point);
      sum += product;
    }
    return sum;
  }

  [[nodiscard]] std::vector<int64_t> evaluate(const Size& size) const {
    std::vector<int64_t> values;
    for (size_t point = 0; point < kPoints; ++point) values.push_back(evaluate(size, point));
    return values;
  }

  Shape extents;
  std::vector<Tracked> axes;

 private:
  Tracked any_of(const std::vector<Tracked>& all) { return all[static_cast<size_t>(draw(std::ssize(all)))]; }

  [[nodiscard]] int64_t evaluate(const Atom& atom, size_t point) const {
    if (atom.kind == Atom::Kind::kSymbol) return symbols_[static_cast<size_t>(atom.id)].values[point];
    if (atom.kind == Atom::Kind::kAxis) return axes[static_cast<size_t>(atom.id)].values[point];
    const int64_t a = evaluate(atom.a, point);
    const int64_t b = evaluate(atom.b, point);
    if (atom.kind == Atom::Kind::kQuotient) return floor_divide(a, b);
    if (atom.kind == Atom::Kind::kRemainder) return a - floor_divide(a, b) * b;
    return atom.kind == Atom::Kind::kMin ? std::min(a, b) : std::max(a, b);
  }

  std::mt19937 random_;
  std::vector<Tracked> symbols_;
};

void check(const World& world, const Tracked& x) {
  ASSERT_EQ(world.evaluate(x.size), x.values) << to_string(x.size);
  ASSERT_EQ(world.evaluate(recombine(x.size)), x.values) << to_string(x.size);
  const auto [least, most] = std::ranges::minmax(x.values);
  ASSERT_TRUE(x.size.interval().low <= least && most <= x.size.interval().high) << to_string(x.size);
  ASSERT_FALSE(is_nonnegative(x.size) && least < 0) << to_string(x.size);
  const std::vector<int64_t> coarse = world.evaluate(coarsen(x.size));
  for (size_t i = 0; i < kPoints; ++i) ASSERT_EQ(coarse[i] >= 0, x.values[i] >= 0) << to_string(x.size);
}

TEST(SizeProperty, SimplificationsKeepValuesAndBoundsHold) {
  for (int seed = 0; seed < kSeeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    World world(seed);
    for (int i = 0; i < 25; ++i) {
      const Tracked x = world.expression(1 + i % 5);
      check(world, x);
      check(world, World::apply('-', world.extent(), x));
    }
  }
}

TEST(SizeProperty, ReshapesKeepThePosition) {
  for (int seed = 0; seed < kSeeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    World world(seed);
    Shape shape = world.extents;
    Index index = axes_over(shape);
    for (int step = 0; step < 4; ++step) {
      Shape next = shape;
      std::rotate(next.begin(), next.begin() + world.draw(std::ssize(next)), next.end());
      if (next.size() > 1 && world.draw(3) == 0) {
        next.front() *= next.back();
        next.pop_back();
      }
      const Index moved = reindex(index, shape, next);
      ASSERT_EQ(world.evaluate(flatten(moved, next)), world.evaluate(flatten(index, shape)));
      for (size_t axis = 0; axis < next.size(); ++axis) {
        ASSERT_GE(std::ranges::min(world.evaluate(moved[axis])), 0);
        ASSERT_GT(std::ranges::min(world.evaluate(next[axis] - moved[axis])), 0);
      }
      // A transpose, so that the next reshape does not simply undo this one.
      index.assign(moved.rbegin(), moved.rend());
      shape.assign(next.rbegin(), next.rend());
    }
  }
}

}  // namespace
}  // namespace ortvk::ir
