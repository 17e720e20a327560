// Operators on weights of a few bits, which have a scale for each block. The weights stay as the model stores them,
// so a table that is both an embedding and a projection is on the device once.

#include <array>

#include "ops/math/codes.h"
#include "ops/operator.h"

namespace ortvk::ops {
namespace {

int64_t read_bits(Attributes& attributes) {
  const int64_t bits = attributes.get("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) decline("weights of ", bits, " bits are not supported");
  return bits;
}

void expect_count(const Value& x, const Shape& shape, const char* what) {
  if (x.count() != ir::product(shape)) fail(what, " has the shape ", x.shape(), " but must hold ", shape, " elements");
}

Lowering MatMulNBits(Attributes& attributes) {
  constexpr int64_t kInt8Accuracy = 4;
  const bool allows_bytes = attributes.get("accuracy_level", 0) == kInt8Accuracy;
  if (attributes.flag("weight_prepacked")) decline("weights that are packed for another provider are not supported");
  const auto depth = attributes.required<int64_t>("K");
  const auto columns = attributes.required<int64_t>("N");
  const auto block = attributes.required<int64_t>("block_size");
  if (depth < 0 || columns < 0) decline("K and N must not be negative");
  if (block < 16 || block > ir::kMaxElements || (block & (block - 1)) != 0) {
    decline("block_size must be a power of two, from 16 to 2^30");
  }
  return [=, bits = read_bits(attributes)](Call& call) {
    const Value x = call.input(0);
    if (x.extent(-1) != depth) fail("the input's last axis must have K = ", depth, " elements");
    const Size blocks = ceil_div(Size(depth), block);
    const Shape of_blocks{columns, blocks};
    const Shape of_codes{columns, blocks * (block * bits / 8)};
    const Shape of_packed_zeros{columns, ceil_div(blocks * bits, 8)};
    const auto zeros = call.optional_input(3);
    const auto groups = call.optional_input(4);
    const auto bias = call.optional_input(5);
    const bool packs_zeros = zeros && zeros->type() == DType::kU8;
    expect_count(call.input(1), of_codes, "B");
    expect_count(call.input(2), of_blocks, "'scales'");
    if (zeros) expect_count(*zeros, packs_zeros ? of_packed_zeros : of_blocks, "'zero_points'");
    if (groups && (groups->rank() != 1 || groups->count() < depth)) fail("g_idx must have an element for each of K");
    if (bias) expect_shape(*bias, {columns}, "the bias");

    const auto weight = [&](const Index& i, const Index& k) {
      Index at{i.back(), k[0] / block};
      if (groups) {
        const auto [group, valid] = call.coordinate(groups->at(k), blocks);
        at[1] = to_size(select(valid, cast(value_of(group), DType::kI32), 0));
      }
      const Expr zero = !zeros        ? Expr(1 << (bits - 1))
                        : packs_zeros ? codes_of(*zeros, of_packed_zeros, bits)(at)
                                      : reshape(*zeros, of_blocks).at(at);
      const Expr code = codes_of(call.input(1), of_codes, bits)({i.back(), k[0]});
      return dequantized(code, zero, reshape(call.input(2), of_blocks).at(at));
    };
    const size_t last = x.rank() - 1;
    const Value y = product(
        like(x, with(x.shape(), last, columns)), {depth},
        [&](const Index& i, const Index& k) { return x.at(with(i, last, k[0])); }, weight,
        [&](const Index& i, const Expr& sum) { return bias ? sum + bias->at({i.back()}) : sum; });
    if (allows_bytes) std::get<ir::Product>(y.graph()[y.id()].op).block = block;
    return y;
  };
}

// The levels of bitsandbytes' FP4, and those of NF4 (Dettmers and others, 2023).
constexpr std::array kFp4{0.0F,  1.0F / 192,  2.0F / 3,  1.0F,  1.0F / 3,  0.5F,  1.0F / 6,  0.25F,
                          -0.0F, -1.0F / 192, -2.0F / 3, -1.0F, -1.0F / 3, -0.5F, -1.0F / 6, -0.25F};
constexpr std::array kNf4{-1.0F,        -0.69619280F, -0.52507305F, -0.39491749F, -0.28444138F, -0.18477343F,
                          -0.09105004F, 0.0F,         0.07958030F,  0.16093020F,  0.24611230F,  0.33791524F,
                          0.44070983F,  0.56261700F,  0.72295684F,  1.0F};

Lowering MatMulBnb4(Attributes& attributes) {
  attributes.ignore("training_mode");  // It only turns another kernel's shortcut off.
  const auto inputs = attributes.required<int64_t>("K");
  const auto outputs = attributes.required<int64_t>("N");
  const auto block = attributes.required<int64_t>("block_size");
  const auto kind = attributes.required<int64_t>("quant_type");
  if (inputs < 0 || outputs < 0 || block < 1) decline("K and N must not be negative, and block_size must be positive");
  if (kind != 0 && kind != 1) decline("quant_type must be 0 or 1");
  return [=, transposed = attributes.flag("transB", true)](Call& call) {
    const Value x = call.input(0);
    const int64_t depth = transposed ? inputs : outputs;
    if (x.extent(-1) != depth) fail("the input's last axis must have ", depth, " elements");
    const Size count = Size(inputs) * outputs;
    expect_count(call.input(1), {ceil_div(count, 2)}, "B");
    expect_count(call.input(2), {ceil_div(count, block)}, "'absmax'");
    const Value bytes = reshape(call.input(1), {call.input(1).count()});
    const Value scales = reshape(call.input(2), {call.input(2).count()});
    const size_t last = x.rank() - 1;
    return product(
        like(x, with(x.shape(), last, transposed ? outputs : inputs)), {depth},
        [&](const Index& i, const Index& k) { return x.at(with(i, last, k[0])); },
        [&](const Index& i, const Index& k) {
          const Size place = transposed ? (i.back() * inputs) + k[0] : (k[0] * inputs) + i.back();
          const Expr byte = bytes.at({place / 2});
          const Expr code = select(equals(place % 2, 0), byte >> 4, byte);
          return level_of(code, kind == 0 ? kFp4 : kNf4) * scales.at({place / block});
        });
  };
}

Lowering GatherBlockQuantized(Attributes& attributes) {
  const int64_t block = attributes.get("block_size", 128);
  if (block < 1) decline("block_size must be positive");
  return [block, bits = read_bits(attributes), gathered = attributes.get("gather_axis", 0),
          quantized = attributes.get("quantize_axis", 1)](Call& call) {
    const Value data = call.input(0);
    const Value indices = call.input(1);
    const Value scales = call.input(2);
    const auto zeros = call.optional_input(3);
    const size_t axis = normalize_axis(gathered, data.rank());
    const size_t block_axis = normalize_axis(quantized, data.rank());
    const size_t last = data.rank() - 1;
    // Bytes pack their codes along the last axis, and so do their zero points.
    const bool in_bytes = data.type() == DType::kU8;
    const int64_t packing = in_bytes ? 8 / bits : 1;
    const Shape whole = with(data.shape(), last, data.shape()[last] * packing);
    const Shape of_blocks = with(whole, block_axis, ceil_div(whole[block_axis], block));
    expect_shape(scales, of_blocks, "'scales'");
    if (zeros) expect_shape(*zeros, with(of_blocks, last, ceil_div(of_blocks[last], packing)), "'zero_points'");
    const auto real = [&](const Value& codes, const Index& index) {
      return cast(in_bytes ? code_at(codes, index, bits) : codes.at(index), DType::kF32);
    };

    const size_t after = axis + indices.rank();
    const Shape shape = ir::joined(ir::joined(part(whole, 0, axis), indices.shape()), part(whole, axis + 1));
    return map(like(scales, shape), [&](const Index& index) {
      const auto [at, valid] = call.coordinate(indices.at(part(index, axis, after)), whole[axis]);
      const Index source = ir::joined(ir::joined(part(index, 0, axis), Index{at}), part(index, after));
      const Index of_block = with(source, block_axis, source[block_axis] / block);
      const Expr zero = zeros ? real(*zeros, of_block) : Expr(in_bytes ? 1 << (bits - 1) : 0);
      return when(valid, (real(data, source) - zero) * scales.at(of_block));
    });
  };
}

}  // namespace

std::vector<Operator> block_quantized_operators() {
  constexpr ir::TypeSet kCodes{DType::kI4, DType::kU4, DType::kU8};
  return {
      {"GatherBlockQuantized", Since(1), 4, kCodes, GatherBlockQuantized, ir::Role::kOther, kMicrosoft},
      {"MatMulBnb4", Since(1), 3, kFloats, MatMulBnb4, ir::Role::kLinear, kMicrosoft},
      {"MatMulNBits", Since(1), 6, kFloats, MatMulNBits, ir::Role::kLinear, kMicrosoft},
  };
}

}  // namespace ortvk::ops
