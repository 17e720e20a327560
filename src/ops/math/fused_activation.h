// The activations that FusedConv and FusedMatMulActivation name in an attribute.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "ops/value.h"

namespace ortvk::ops {

using Activation = std::function<Expr(const Expr&)>;

/// `first` and `second` are the named operator's parameters, in its schema's order. An unknown name declines the node.
Activation fused_activation(const std::string& name, std::optional<float> first, std::optional<float> second);

}  // namespace ortvk::ops
