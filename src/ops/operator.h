// What an operator is: a row of the table, and a function that reads a node and returns its lowering.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "ir/graph.h"
#include "ops/attributes.h"
#include "ops/value.h"
#include "ops/views.h"

namespace ortvk::ops {

/// One node while it is lowered for one family of shapes.
class Call {
 public:
  Call() = default;
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  virtual ~Call() = default;

  [[nodiscard]] virtual ir::Graph& graph() = 0;
  [[nodiscard]] virtual size_t input_count() const = 0;
  virtual std::optional<Value> optional_input(size_t i) = 0;
  Value input(size_t i);
  std::vector<Value> inputs();

  /// The elements of a small tensor as uniform expressions, which the host can evaluate. If they depend on what the
  /// device computes from the node's inputs, go through `read_back` first.
  virtual std::vector<Expr> host_elements(const Value& x) = 0;
  /// The same as sizes, which may vary from run to run at no cost.
  std::vector<Size> sizes(const Value& x);
  Size size(const Value& x);
  /// The same as plain numbers, so that each other value compiles again. For axes and the like.
  Ints integers(const Value& x);
  /// A list that was an attribute in early opsets and is input `i` in later ones. Absent if it is neither.
  std::optional<Ints> integers(size_t i, const std::optional<Ints>& attribute);

  /// Has the device compute the values, and gives them back in a form that `host_elements` can read. The node is then
  /// lowered again from its start, so pass along what else is costly to compute twice.
  virtual std::vector<Value> read_back(std::vector<Value> values) = 0;

  /// How many runs of the subgraph began before this one: an int64 scalar that is an input like any other.
  virtual Value run_number() = 0;

  /// Gives `condition`. Where it is false, the run fails with the node's name and `message`.
  Expr require(const Expr& condition, const std::string& message);

  /// An element of a tensor of indices as a coordinate on an axis, and whether it is in range. A negative one counts
  /// from the end, and one out of range fails the run.
  struct Coordinate {
    Size value;
    Expr valid;
  };
  Coordinate coordinate(const Expr& index, const Size& extent);
};

/// A node's outputs, in order. Those that the node leaves out may be given or dropped from the end.
struct Outputs : std::vector<Value> {
  using std::vector<Value>::vector;
  Outputs(const Value& only) : std::vector<Value>{only} {}                       // NOLINT(google-explicit-constructor)
  Outputs(std::vector<Value> values) : std::vector<Value>(std::move(values)) {}  // NOLINT(google-explicit-constructor)
};

using Lowering = std::function<Outputs(Call&)>;

/// The newest opset of the standard domain whose schemas have been read.
inline constexpr int kNewestOpset = 28;

/// The opsets in which the schemas that a row covers appeared.
struct Versions {
  int first = 1;
  int last = kNewestOpset;
};
constexpr Versions Since(int first) { return {first, kNewestOpset}; }

inline constexpr size_t kVariadic = SIZE_MAX;
inline constexpr const char* kMicrosoft = "com.microsoft";

struct Operator {
  const char* name;
  Versions versions;
  size_t inputs;      ///< How many it reads. A node that has a later one is declined.
  ir::TypeSet types;  ///< Of its first input, or of its output if it has none.
  Lowering (*read)(Attributes&);
  ir::Role role = ir::Role::kOther;
  const char* domain = "";
};

inline constexpr ir::TypeSet kBool{DType::kBool};
inline constexpr ir::TypeSet kSigned{DType::kI8, DType::kI16, DType::kI32, DType::kI64};
inline constexpr ir::TypeSet kUnsigned{DType::kU8, DType::kU16, DType::kU32, DType::kU64};
inline constexpr ir::TypeSet kIntegers = kSigned | kUnsigned;
inline constexpr ir::TypeSet kFloats{DType::kF16, DType::kBF16, DType::kF32};
inline constexpr ir::TypeSet kReals = kFloats | ir::TypeSet{DType::kF64};
inline constexpr ir::TypeSet kNumbers = kReals | kIntegers;
inline constexpr ir::TypeSet kAnyType = kNumbers | kBool;
/// A node that has one of these anywhere is declined, unless its row has it.
inline constexpr ir::TypeSet kFloat8s{DType::kF8E4M3FN, DType::kF8E4M3FNUZ, DType::kF8E5M2, DType::kF8E5M2FNUZ,
                                      DType::kF8E8M0};
inline constexpr ir::TypeSet kSubBytes{DType::kI2, DType::kU2, DType::kI4, DType::kU4};
/// With the types that few operators take.
inline constexpr ir::TypeSet kAnyStored = kAnyType | kFloat8s | kSubBytes;

/// The lowerings of elementwise operators. The result has the first operand's type, or is bool if the function's is.
Lowering unary(std::function<Expr(const Expr&)> function);
Lowering binary(std::function<Expr(const Expr&, const Expr&)> function);

}  // namespace ortvk::ops
