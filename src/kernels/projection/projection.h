// The kernel for products of a few rows, which is bound by how fast the weights stream in.
#pragma once

#include <memory>

#include "kernels/kernel.h"

namespace ortvk::kernels {

std::unique_ptr<Kernel> make_projection(const Target& target);

/// A product's kernel that streams its weights while it has few rows, if they lie that way, and else leaves it to
/// `tiled`.
std::unique_ptr<Kernel> with_projection(const Target& target, std::unique_ptr<Kernel> tiled);

}  // namespace ortvk::kernels
