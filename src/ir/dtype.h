// Element types of tensors and of scalar expressions.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>

namespace ortvk::ir {

/// The 2- and 4-bit types fill a byte from its low bits. An expression sees an 8-bit float as its byte.
// clang-format off
enum class DType : uint8_t {
  kBool, kI2, kU2, kI4, kU4, kI8, kU8, kI16, kU16, kI32, kU32, kI64, kU64,
  kF8E4M3FN, kF8E4M3FNUZ, kF8E5M2, kF8E5M2FNUZ, kF8E8M0,
  kF16, kBF16, kF32, kF64,
};
// clang-format on
inline constexpr int kDTypeCount = static_cast<int>(DType::kF64) + 1;

int bits(DType type);
int64_t byte_size(DType type, int64_t elements);
std::string to_string(DType type);

constexpr bool is_float(DType type) { return type >= DType::kF16; }
constexpr bool is_float8(DType type) { return type >= DType::kF8E4M3FN && !is_float(type); }
constexpr bool is_integer(DType type) { return type != DType::kBool && type <= DType::kU64; }
constexpr bool is_signed_integer(DType type) {
  return type == DType::kI2 || type == DType::kI4 || type == DType::kI8 || type == DType::kI16 || type == DType::kI32 ||
         type == DType::kI64;
}

/// The type in which values of a storage type are computed.
constexpr DType arithmetic_type(DType type) {
  if (is_float8(type)) return DType::kU8;
  return type == DType::kF16 || type == DType::kBF16 ? DType::kF32 : type;
}

class TypeSet {
 public:
  constexpr TypeSet() = default;
  constexpr TypeSet(std::initializer_list<DType> types) {
    for (const DType type : types) mask_ |= 1U << static_cast<unsigned>(type);
  }

  [[nodiscard]] constexpr bool contains(DType type) const { return (mask_ >> static_cast<unsigned>(type) & 1U) != 0; }
  constexpr TypeSet operator|(TypeSet other) const {
    other.mask_ |= mask_;
    return other;
  }

 private:
  uint32_t mask_ = 0;
};

}  // namespace ortvk::ir
