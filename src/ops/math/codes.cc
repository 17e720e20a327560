#include "ops/math/codes.h"

#include "ir/graph.h"
#include "ops/views.h"

namespace ortvk::ops {

Expr code_at(const Value& bytes, const Index& index, int64_t bits) {
  const int64_t in_byte = 8 / bits;
  const Expr byte = bytes.at(with(index, index.size() - 1, index.back() / in_byte));
  if (in_byte == 1) return byte;
  return byte >> cast(value_of(index.back() % in_byte * bits), DType::kU8) & ((1 << bits) - 1);
}

Element codes_of(const Value& bytes, const Shape& shape, int64_t bits) {
  const ir::Node& node = bytes.graph()[bytes.id()];
  if (bits == 8 || !node.is<ir::Constant>()) {
    return [matrix = reshape(bytes, shape), bits](const Index& index) { return code_at(matrix, index, bits); };
  }
  const DType type = bits == 2 ? DType::kU2 : DType::kU4;
  const Value codes(bytes.graph(), bytes.graph().add({type, {shape[0], shape[1] * (8 / bits)}, node.op}));
  return [codes](const Index& index) { return codes.at(index); };
}

Expr level_of(const Expr& code, std::span<const float> levels) {
  if (levels.size() == 1) return cast(levels.front(), DType::kF32);
  const size_t half = levels.size() / 2;
  return select(equal(code & half, 0), level_of(code, levels.first(half)), level_of(code, levels.last(half)));
}

}  // namespace ortvk::ops
