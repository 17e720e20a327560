// Functions of one element that several families of operators share, among them the activations that fused operators
// name.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "ir/expr.h"
#include "ops/value.h"

namespace ortvk::ops {

ir::Expr logistic(const ir::Expr& x);
/// log(1 + exp(x)), which does not overflow.
ir::Expr soft_plus(const ir::Expr& x);
ir::Expr gelu_by_erf(const ir::Expr& x);
ir::Expr gelu_by_tanh(const ir::Expr& x);

ir::Expr not_a_number(ir::DType type);

/// The 64-bit integer type of the same signedness.
ir::DType widest_integer(ir::DType type);
/// An integer plus a float, rounded toward zero, without losing any of the integer's bits.
ir::Expr add_truncating(const ir::Expr& whole, const ir::Expr& real);

using Activation = std::function<Expr(const Expr&)>;

/// `first` and `second` are the named operator's parameters, in its schema's order. An unknown name declines the node.
Activation fused_activation(const std::string& name, std::optional<float> first, std::optional<float> second);

}  // namespace ortvk::ops
