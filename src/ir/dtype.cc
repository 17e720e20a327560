#include "ir/dtype.h"

#include <array>
#include <cstddef>

namespace ortvk::ir {
namespace {

struct Description {
  const char* name;
  int bits;
};

constexpr std::array<Description, kDTypeCount> kTypes{
    {{"bool", 8},       {"int2", 2},           {"uint2", 2},      {"int4", 4},         {"uint4", 4},
     {"int8", 8},       {"uint8", 8},          {"int16", 16},     {"uint16", 16},      {"int32", 32},
     {"uint32", 32},    {"int64", 64},         {"uint64", 64},    {"float8e4m3fn", 8}, {"float8e4m3fnuz", 8},
     {"float8e5m2", 8}, {"float8e5m2fnuz", 8}, {"float8e8m0", 8}, {"float16", 16},     {"bfloat16", 16},
     {"float32", 32},   {"float64", 64}}};

}  // namespace

int bits(DType type) { return kTypes.at(static_cast<size_t>(type)).bits; }

int64_t byte_size(DType type, int64_t elements) {
  return bits(type) < 8 ? (elements * bits(type) + 7) / 8 : elements * (bits(type) / 8);
}

std::string to_string(DType type) { return kTypes.at(static_cast<size_t>(type)).name; }

}  // namespace ortvk::ir
