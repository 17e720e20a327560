#include "runtime/confirmed_traits.h"

#include <map>
#include <mutex>

#include "kernels/matrix_order.h"

namespace ortvk::runtime {

void confirm_traits(gpu::Device& device, Options& options) {
  if (options.traits.matrix_order != gpu::MatrixOrder::kQuads) return;
  struct Answers {
    std::mutex mutex;
    std::map<int, bool> has_quads;
  };
  static auto* const kAnswers = new Answers;  // Never destroyed, as other threads may run while the process exits.
  const std::scoped_lock lock(kAnswers->mutex);
  std::map<int, bool>& has_quads = kAnswers->has_quads;
  const int id = device.adapter().id.value_or(0);
  if (!has_quads.contains(id)) {
    // A probe that fails leaves no answer, so the next session asks again.
    const bool found = kernels::is_quad_order(kernels::probe_matrix_order(device, options.cache_dir));
    has_quads[id] = found;
  }
  if (!has_quads[id]) options.traits.matrix_order = gpu::MatrixOrder::kUnknown;
}

}  // namespace ortvk::runtime
