// Operators on weights of a few bits, which have a scale for each block. The weights stay as the model stores them,
// so a table that is both an embedding and a projection is on the device once.

#include "ops/operator.h"

namespace ortvk::ops {
namespace {

int64_t read_bits(Attributes& attributes) {
  const int64_t bits = attributes.get("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) decline("weights of ", bits, " bits are not supported");
  return bits;
}

/// Code number `index.back()` of a row of bytes, which fill from their low bits.
Expr code_at(const Value& bytes, const Index& index, int64_t bits) {
  const int64_t in_byte = 8 / bits;
  const Expr byte = bytes.at(with(index, index.size() - 1, index.back() / in_byte));
  if (in_byte == 1) return byte;
  return byte >> cast(value_of(index.back() % in_byte * bits), DType::kU8) & ((1 << bits) - 1);
}

/// The same for any tensor that holds a matrix of `shape` bytes. A weight is read as one of narrow elements instead,
/// in which the kernels can see whole vectors of codes.
Element codes_of(const Value& bytes, const Shape& shape, int64_t bits) {
  const ir::Node& node = bytes.graph()[bytes.id()];
  if (bits == 8 || !node.is<ir::Constant>()) {
    return [matrix = reshape(bytes, shape), bits](const Index& index) { return code_at(matrix, index, bits); };
  }
  const DType type = bits == 2 ? DType::kU2 : DType::kU4;
  const Value codes(bytes.graph(), bytes.graph().add({type, {shape[0], shape[1] * (8 / bits)}, node.op}));
  return [codes](const Index& index) { return codes.at(index); };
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
      {"MatMulNBits", Since(1), 6, kFloats, MatMulNBits, ir::Role::kLinear, kMicrosoft},
  };
}

}  // namespace ortvk::ops
