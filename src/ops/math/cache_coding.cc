#include "ops/math/cache_coding.h"

#include "ops/math/float8.h"
#include "ops/math/quantization.h"

namespace ortvk::ops {
namespace {

/// A 4-bit code is stored this much greater, which makes it unsigned.
constexpr int kNibbleBias = 8;

}  // namespace

CacheCoding::CacheCoding(Attributes& attributes, const std::string& prefix, DType type, size_t scale_input)
    : granularity_(attributes.one_of(prefix + "_quant_type", {"NONE", "PER_TENSOR", "PER_CHANNEL"})),
      type_(type),
      scale_input_(scale_input) {
  if (is_quantized() ? is_float(type) : type != attributes.input_type(0)) {
    decline("a cache of ", type, " does not go with ", prefix, "_quant_type ", granularity_);
  }
  if (attributes.has_input(scale_input) != is_quantized())
    decline("a cache has a scale if it is quantised, and only then");
}

int64_t CacheCoding::code_bits() const {
  if (!is_quantized()) return 0;
  return type_ == DType::kU8 ? 4 : 8;
}

Element CacheCoding::scales(Call& call, int64_t heads, int64_t features) const {
  const Value given = call.input(scale_input_);
  const Shape shape = granularity_ == "PER_TENSOR" ? Shape{1, 1} : Shape{heads, features};
  if (given.count() != ir::product(shape)) {
    fail("a ", granularity_, " scale of the cache must have ", ir::product(shape).fix(),
         " elements, but has the shape ", given.shape());
  }
  return [all = reshape(given, shape)](const Index& i) { return all.at({i[1], i[3]}); };
}

Element CacheCoding::encode(Call& call, int64_t heads, int64_t features, const Element& real) const {
  if (!is_quantized()) return real;
  const auto steps = [real, scale = scales(call, heads, features)](const Index& i) {
    return select(equal(scale(i), 0), 0, real(i) / scale(i));
  };
  return [steps, features, type = type_](const Index& i) {
    if (is_float8(type)) return Float8Rounding().encode(steps(i), type);
    if (type == DType::kI8) return round_to_integer(steps(i), 0, type);
    const auto code = [&](const Size& feature) {
      const Expr step = when(below(feature, features), steps(with(i, 3, feature)));
      return cast(round_to_integer(step, kNibbleBias, DType::kU4), type);
    };
    return code(i[3] * 2) | code(i[3] * 2 + 1) << 4;
  };
}

Element CacheCoding::decode(Call& call, int64_t heads, int64_t features, const Element& stored) const {
  if (!is_quantized()) return stored;
  return [stored, type = type_, scale = scales(call, heads, features)](const Index& i) {
    if (type != DType::kU8) return cast(decoded(stored(i), type), DType::kF32) * scale(i);
    const Expr code = stored(with(i, 3, i[3] / 2)) >> cast(value_of(i[3] % 2 * 4), type) & 0xF;
    return (cast(code, DType::kF32) - kNibbleBias) * scale(i);
  };
}

}  // namespace ortvk::ops
