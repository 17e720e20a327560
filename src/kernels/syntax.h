// How types, constants and scalar operations are written in GLSL.
#pragma once

#include <span>
#include <string>

#include "ir/expr.h"

namespace ortvk::kernels {

/// Integers narrower than 32 bits are held in 32, extended.
std::string glsl_type(ir::DType type);
/// Of four elements. Not for bool.
std::string glsl_vector_type(ir::DType type);
std::string glsl_constant(ir::DType type, ir::Scalar value);
/// The parameter in this slot of the wide ones, for a 64-bit type, or else of the narrow ones.
std::string glsl_parameter(ir::DType type, size_t slot);
std::string glsl_cast(const std::string& x, ir::DType from, ir::DType to);
/// Any operation that needs nothing but its operands.
std::string glsl_operation(const ir::Expr& expr, std::span<const std::string> operands);

/// Element `lane` of the uvec4 `raw`, which holds elements of `type` as they are stored.
std::string glsl_decode(ir::DType type, const std::string& raw, int64_t lane);
/// A uvec4 that holds the elements, at most 16 bytes of them, as they are stored.
std::string glsl_encode(ir::DType type, std::span<const std::string> elements);

}  // namespace ortvk::kernels
