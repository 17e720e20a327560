// The phase of a spectrum, which exporters spell out because ONNX has no atan2.
//
// Their spelling is Where(x < 0, Where(y > 0, a + pi, a - pi), a), with a = Atan(y / x). It is atan2 except at y = 0,
// where it gives -pi for pi, and NaN for 0 at the origin. A real signal's first and middle bins have y = 0 in every
// frame, and a quiet bin can round to the origin. The CPU provider mostly misses both by the rounding errors of its
// transform. Ours is exact there, as PyTorch's is, so a network would see phases that it was never trained on.
#pragma once

#include <optional>

#include "ops/value.h"

namespace ortvk::ops {

/// atan2, if `selection` ends that spelling and both parts come from a DFT or an STFT. There the sign of a zero is a
/// matter of rounding. Anywhere else it is not, and the nodes keep the meaning that the specification gives them.
std::optional<Value> as_phase(const Value& selection);

}  // namespace ortvk::ops
