#include "kernels/syntax.h"

#include <array>

#include "ir/error.h"

namespace ortvk::kernels {

using ir::DType;
using ir::Op;

namespace {

/// Brings a 32-bit result back into the range of a narrower integer type.
std::string wrapped(const std::string& x, DType type) {
  return is_integer(type) && bits(type) < 32 ? cat("bitfieldExtract(", x, ", 0, ", bits(type), ")") : x;
}

/// Some devices compute on these as pairs of words, which GLSL's arithmetic and conversions would take for vectors.
bool is_wide(DType type) { return is_integer(type) && bits(type) == 64; }

const char* infix(Op op, DType type) {
  const bool logical = type == DType::kBool;
  const bool is_plain = !is_float(type) && !is_wide(type);
  const bool compares = !logical && !is_wide(type);
  // clang-format off
  switch (op) {
    case Op::kAccumulate: return " + ";
    case Op::kAdd: return is_plain ? " + " : nullptr;
    case Op::kSubtract: return is_plain ? " - " : nullptr;
    case Op::kMultiply: return is_plain ? " * " : nullptr;
    case Op::kAnd: return logical ? " && " : " & ";
    case Op::kOr: return logical ? " || " : " | ";
    case Op::kXor: return logical ? " != " : " ^ ";
    case Op::kLess: return compares ? " < " : nullptr;
    case Op::kLessEqual: return compares ? " <= " : nullptr;
    case Op::kEqual: return " == ";
    default: return nullptr;
  }
  // clang-format on
}

}  // namespace

std::string glsl_type(DType type) {
  if (type == DType::kBool) return "bool";
  if (is_float(type)) return type == DType::kF64 ? "double" : "float";
  return cat(is_signed_integer(type) ? "int" : "uint", bits(type) == 64 ? "64_t" : "");
}

std::string glsl_vector_type(DType type) {
  if (is_float(type)) return type == DType::kF64 ? "dvec4" : "vec4";
  return cat(is_signed_integer(type) ? "i" : "u", bits(type) == 64 ? "64" : "", "vec4");
}

std::string glsl_constant(DType type, ir::Scalar value) {
  if (type == DType::kBool) return value.integer != 0 ? "true" : "false";
  // Floats go by their bits, which covers infinities and NaN and loses no digit.
  if (type == DType::kF64) return cat("uint64BitsToDouble(", static_cast<uint64_t>(value.integer), "ul)");
  if (is_float(type)) return cat("uintBitsToFloat(", bitcast(value, DType::kF32, DType::kU32).integer, "u)");
  if (is_wide(type)) {
    const auto whole = static_cast<uint64_t>(value.integer);
    return cat(glsl_type(type), "(WORDS_64(", static_cast<uint32_t>(whole), "u, ", whole >> 32U, "u))");
  }
  if (type == DType::kI32 && value.integer >= 0 && value.integer <= INT32_MAX) return cat(value.integer);
  return cat(glsl_type(type), "(", static_cast<uint32_t>(value.integer), "u)");
}

std::string glsl_parameter(DType type, size_t slot) {
  std::string conversion = glsl_type(type);
  if (is_float(type)) conversion = type == DType::kF64 ? "uint64BitsToDouble" : "intBitsToFloat";
  return cat(conversion, "(parameters.", bits(type) == 64 ? "wide[" : "narrow[", slot, "].bits)");
}

std::string glsl_cast(const std::string& x, DType from, DType to) {
  if (to == DType::kBool) return cat("!(", x, " == ", glsl_type(from), "(0))");
  if (to == DType::kF16 || to == DType::kBF16) return cat("round_to_", to, "(", glsl_cast(x, from, DType::kF32), ")");
  if (is_wide(from) && to == DType::kF32) return cat("FLOAT_OF_64(", x, ")");
  // A negative float has no unsigned value in GLSL, while the CPU provider wraps it.
  if (is_float(from) && to == DType::kU64)
    return cat("(", x, " < 0 ? uint64_t(WIDENED(int64_t, ", x, ")) : WIDENED(uint64_t, ", x, "))");
  if (is_wide(to) && !is_wide(from)) return cat("WIDENED(", glsl_type(to), ", ", x, ")");
  if (is_float(from) && to == DType::kU32) return cat("(", x, " < 0 ? uint(int(", x, ")) : uint(", x, "))");
  const bool through_int = is_float(from) && is_integer(to) && bits(to) < 32;
  return wrapped(cat(glsl_type(to), "(", through_int ? cat("int(", x, ")") : x, ")"), to);
}

std::string glsl_operation(const ir::Expr& expr, std::span<const std::string> operands) {
  const DType type = expr.operand(0).type();
  switch (expr.op()) {
    case Op::kCast:
      return glsl_cast(operands[0], type, expr->target);
    case Op::kBitcast:
      return glsl_decode(expr->target, glsl_encode(expr->source, operands), 0);
    case Op::kSelect:
      return cat(operands[0], " ? ", operands[1], " : ", operands[2]);
    case Op::kDequantize:
      return cat("op_multiply(op_subtract(float(", operands[0], "), ", operands[1], "), ", operands[2], ")");
    case Op::kNegate:
      return is_wide(type) ? cat("op_subtract(", glsl_type(type), "(0), ", operands[0], ")")
                           : wrapped("-" + operands[0], type);
    case Op::kNot:
      return type == DType::kBool ? "!" + operands[0] : wrapped("~" + operands[0], type);
    default:
      break;
  }
  if (const char* symbol = infix(expr.op(), type)) return wrapped(operands[0] + symbol + operands[1], expr.type());
  const std::string arguments = operands.size() == 1 ? operands[0] : operands[0] + ", " + operands[1];
  return wrapped(cat("op_", name_of(expr.op()), "(", arguments, ")"), expr.type());
}

std::string glsl_decode(DType type, const std::string& raw, int64_t lane) {
  if (is_float8(type)) type = DType::kU8;
  return cat("decode_", type, "(", raw, ", ", lane, ")");
}

std::string glsl_encode(DType type, std::span<const std::string> elements) {
  if (is_float8(type)) type = DType::kU8;
  if (bits(type) == 64) {
    const auto pair = [&](size_t i) {
      return i < elements.size() ? cat("encode_", type, "(", elements[i], ")") : "0, 0";
    };
    return cat("uvec4(", pair(0), ", ", pair(1), ")");
  }
  const auto per_word = static_cast<size_t>(32 / bits(type));
  std::array<std::string, 4> words{"0", "0", "0", "0"};
  for (size_t i = 0; i < elements.size(); ++i) {
    std::string& word = words.at(i / per_word);
    if (type == DType::kF16 && i % 2 == 1) {
      word = cat("pack_halves(", elements[i - 1], ", ", elements[i], ")");
    } else {
      const std::string element = cat("encode_", type, "(", elements[i], ")");
      word = i % per_word == 0 ? element
                               : cat(word, " | ", element, " << ", i % per_word * static_cast<size_t>(bits(type)));
    }
  }
  return cat("uvec4(", words[0], ", ", words[1], ", ", words[2], ", ", words[3], ")");
}

}  // namespace ortvk::kernels
