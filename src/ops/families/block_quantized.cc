// Operators on weights of a few bits, which have a scale for each block. The weights stay as the model stores them,
// so a table that is both an embedding and a projection is on the device once.

#include <array>

#include "ops/math/codes.h"
#include "ops/math/functions.h"
#include "ops/math/statistics.h"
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

struct Weight {
  int64_t columns = 0;
  Value codes;
  Value scales;
  std::optional<Value> bias;
  std::optional<Value> zeros;
  std::optional<Value> groups;
};

/// What MatMulNBits shares with the operators that fuse several of it.
class NBits {
 public:
  explicit NBits(Attributes& attributes)
      : depth_(extent(attributes, "K")),
        block_(attributes.required<int64_t>("block_size")),
        bits_(read_bits(attributes)),
        allows_bytes_(attributes.get("accuracy_level", 0) == kInt8Accuracy) {
    if (block_ < 16 || block_ > ir::kMaxElements || (block_ & (block_ - 1)) != 0) {
      decline("block_size must be a power of two, from 16 to 2^30");
    }
  }

  static int64_t extent(Attributes& attributes, const std::string& name) {
    const auto value = attributes.required<int64_t>(name);
    if (value < 0) decline(name, " must not be negative");
    return value;
  }

  [[nodiscard]] Value multiply(Call& call, const Value& x, const Weight& w) const {
    if (x.extent(-1) != depth_) fail("the input's last axis must have K = ", depth_, " elements");
    const Size blocks = ceil_div(Size(depth_), block_);
    const Shape of_blocks{w.columns, blocks};
    const Shape of_codes{w.columns, blocks * (block_ * bits_ / 8)};
    const Shape of_packed_zeros{w.columns, ceil_div(blocks * bits_, 8)};
    const bool packs_zeros = w.zeros && w.zeros->type() == DType::kU8;
    expect_count(w.codes, of_codes, "B");
    expect_count(w.scales, of_blocks, "'scales'");
    if (w.zeros) expect_count(*w.zeros, packs_zeros ? of_packed_zeros : of_blocks, "'zero_points'");
    if (w.groups && (w.groups->rank() != 1 || w.groups->count() < depth_))
      fail("g_idx must have an element for each of K");
    if (w.bias) expect_shape(*w.bias, {w.columns}, "the bias");

    const auto weight = [&](const Index& i, const Index& k) {
      Index at{i.back(), k[0] / block_};
      if (w.groups) {
        const auto [group, valid] = call.coordinate(w.groups->at(k), blocks);
        at[1] = to_size(select(valid, cast(value_of(group), DType::kI32), 0));
      }
      const Expr zero = !w.zeros      ? Expr(1 << (bits_ - 1))
                        : packs_zeros ? codes_of(*w.zeros, of_packed_zeros, bits_)(at)
                                      : reshape(*w.zeros, of_blocks).at(at);
      const Expr code = codes_of(w.codes, of_codes, bits_)({i.back(), k[0]});
      return dequantized(code, zero, reshape(w.scales, of_blocks).at(at));
    };
    const size_t last = x.rank() - 1;
    const Value y = product(
        like(x, with(x.shape(), last, w.columns)), {depth_},
        [&](const Index& i, const Index& k) { return x.at(with(i, last, k[0])); }, weight,
        [&](const Index& i, const Expr& sum) { return w.bias ? sum + w.bias->at({i.back()}) : sum; });
    if (allows_bytes_) std::get<ir::Product>(y.graph()[y.id()].op).block = block_;
    return y;
  }

 private:
  static constexpr int64_t kInt8Accuracy = 4;

  int64_t depth_;
  int64_t block_;
  int64_t bits_;
  bool allows_bytes_;
};

Lowering MatMulNBits(Attributes& attributes) {
  if (attributes.flag("weight_prepacked")) decline("weights that are packed for another provider are not supported");
  return [nbits = NBits(attributes), columns = NBits::extent(attributes, "N")](Call& call) {
    return nbits.multiply(call, call.input(0),
                          {columns, call.input(1), call.input(2), call.optional_input(5), call.optional_input(3),
                           call.optional_input(4)});
  };
}

/// The inputs are a row, a residual, a norm's weight, and three for each product. Gives the products, then the sum.
Lowering normed_products(Attributes& attributes, const Ints& widths) {
  return [widths, nbits = NBits(attributes), epsilon = attributes.get("epsilon", 1e-5F)](Call& call) {
    const Value x = call.input(0);
    const auto skip = call.optional_input(1);
    const auto norm = call.optional_input(2);
    if (skip && !norm) fail("'skip' needs 'norm_scale'");
    const Value sum =
        skip ? map(like(x), [&](const Index& i) { return x.at(i) + skip->broadcast_at(i, x.shape()); }) : x;
    const Value row = norm ? rms_normalized(sum, *norm, epsilon) : sum;
    Outputs outputs;
    for (const int64_t columns : widths) {
      const size_t first = 3 * (outputs.size() + 1);
      outputs.push_back(nbits.multiply(
          call, row, {columns, call.input(first), call.input(first + 1), call.optional_input(first + 2)}));
    }
    outputs.push_back(sum);
    return outputs;
  };
}

Lowering MatMulNBitsQkv(Attributes& attributes) {
  const int64_t keys = NBits::extent(attributes, "Nkv");
  return normed_products(attributes, {NBits::extent(attributes, "Nq"), keys, keys});
}

Lowering MatMulNBitsMlp(Attributes& attributes) {
  attributes.one_of("activation", {"silu"});
  const int64_t columns = NBits::extent(attributes, "N");
  return [products = normed_products(attributes, {columns, columns})](Call& call) {
    const Outputs parts = products(call);
    const Value& gate = parts[0];
    return Outputs{map(like(gate), [&](const Index& i) { return gate.at(i) * logistic(gate.at(i)) * parts[1].at(i); }),
                   parts[2]};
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
      {"MatMulNBitsMlp", Since(1), 9, kFloats, MatMulNBitsMlp, ir::Role::kOther, kMicrosoft},
      {"MatMulNBitsQkv", Since(1), 12, kFloats, MatMulNBitsQkv, ir::Role::kOther, kMicrosoft},
  };
}

}  // namespace ortvk::ops
