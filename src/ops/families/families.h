// The families of operators. Each is one file of this folder, which ends with its rows of the table.
#pragma once

#include <array>
#include <vector>

#include "ops/operator.h"

namespace ortvk::ops {

std::vector<Operator> activations_operators();
std::vector<Operator> arithmetic_operators();
std::vector<Operator> convolution_operators();
std::vector<Operator> gather_operators();
std::vector<Operator> generators_operators();
std::vector<Operator> layout_operators();
std::vector<Operator> linear_operators();
std::vector<Operator> logic_operators();
std::vector<Operator> norms_operators();
std::vector<Operator> pooling_operators();
std::vector<Operator> reductions_operators();
std::vector<Operator> slicing_operators();

inline constexpr std::array kFamilies{
    activations_operators,
    arithmetic_operators,
    convolution_operators,
    gather_operators,
    generators_operators,
    layout_operators,
    linear_operators,
    logic_operators,
    norms_operators,
    pooling_operators,
    reductions_operators,
    slicing_operators,
};

}  // namespace ortvk::ops
