#include "kernels/kernel.h"

#include "ir/error.h"
#include "kernels/append/append.h"
#include "kernels/families.h"
#include "kernels/projection/projection.h"

namespace ortvk::kernels {

std::vector<uint32_t> Dispatch::scalars(ir::Evaluator& sizes, int64_t pass) const {
  std::vector<uint32_t> words;
  for (const ir::Expr& parameter : wide) {
    const auto value = static_cast<uint64_t>(sizes.evaluate(parameter).integer);
    words.insert(words.end(), {static_cast<uint32_t>(value), static_cast<uint32_t>(value >> 32U)});
  }
  for (const ir::Expr& parameter : narrow) {
    ir::Scalar value = sizes.evaluate(parameter);
    if (parameter.type() == ir::DType::kF32) value = bitcast(value, ir::DType::kF32, ir::DType::kU32);
    if (parameter.type() == ir::DType::kI64 && value.integer != static_cast<int32_t>(value.integer)) {
      fail("the size or offset ", value.integer, " is beyond the limit of ", ir::kMaxElements);
    }
    words.push_back(static_cast<uint32_t>(value.integer));
  }
  if (!repeats.is(1)) words.push_back(static_cast<uint32_t>(pass));
  return words;
}

std::unique_ptr<Kernel> make_kernel(const Target& target) {
  const ir::Node& node = target.node();
  if (node.is<ir::Reduce>()) return make_reduce(target, std::get<ir::Reduce>(node.op));
  if (node.is<ir::Scan>()) return make_scan(target);
  if (node.is<ir::Sort>()) return make_sort(target);
  if (node.is<ir::Scatter>()) return make_scatter(target);
  if (node.is<ir::Suppress>()) return make_suppress(target);
  if (node.is<ir::Rows>()) return make_rows(target);
  if (node.is<ir::Product>()) return with_projection(target, make_product(target));
  if (node.is<ir::Projection>()) return make_projection(target);
  if (node.is<ir::Append>()) return make_append(target);
  if (node.is<ir::Attention>()) return make_attention(target);
  if (node.is<ir::Recurrence>()) return make_recurrence(target);
  return make_map(target);
}

}  // namespace ortvk::kernels
